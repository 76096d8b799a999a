/*
 * generated shapes|obscure|blocks SECONDS: runs that function of generated.S from anonymous memory,
 * and with 0 seconds just once. Build it with frame pointers, so that an ancestor has one.
 */
#include <signal.h>
#include <sys/mman.h>

#include "burn.h"

#define TURNS 200000

extern char templates[], templates_end[], shapes[], obscure[], blocks[], interrupted[];

typedef void generated(long, long);

static long turns = 2;

FRAME void callback(void)
{
	for (long i = 0; i < turns; i++)
		__asm__ volatile("");
}

FRAME void handler(int number)
{
	(void)number;
	callback();
	KEEP_FRAME();
}

FRAME void enter(char *code, const char *function, long first, long second)
{
	((generated *)(code + (function - templates)))(first, second);
	KEEP_FRAME();
}

int main(int count, char **arguments)
{
	size_t size = templates_end - templates;
	char *code = mmap((void *)(1UL << 37), size, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const char *function;
	double seconds;

	CHECK(count == 3 && code != MAP_FAILED);
	function = strcmp(arguments[1], "shapes") == 0 ? shapes :
		   strcmp(arguments[1], "blocks") == 0 ? blocks :
							 obscure;
	seconds = strtod(arguments[2], NULL);
	memcpy(code, templates, size);
	__builtin___clear_cache(code, code + size);
	signal(SIGUSR1, handler);
	enter(code, function, turns, (long)callback);
	enter(code, interrupted, getpid(), SIGUSR1);
	turns = TURNS;
	if (seconds > 0) {
		FOR_CPU_SECONDS(seconds) {
			enter(code, function, turns, (long)callback);
			enter(code, interrupted, getpid(), SIGUSR1);
		}
	}
	return 0;
}

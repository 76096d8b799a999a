/* large_code MODE SECONDS: a program most of whose code has no CFI, as in a browser. */
#include "burn.h"

/* It is given with -D, for the assembly too. */
#ifndef FUNCTIONS
#define FUNCTIONS 1
#endif

extern char bare_functions[];

/* Its stack copies are large, so few can wait. */
FRAME void described(double seconds, char **arguments)
{
	volatile char padding[100000];

	(void)arguments;
	for (size_t i = 0; i < sizeof(padding); i++)
		padding[i] = 0;
	burn(seconds + padding[0]);
}

/* It is mostly asleep, and each sample falls in a function that no other has. */
FRAME void wander(double seconds, char **arguments)
{
	size_t next = 0;

	(void)arguments;
	FOR_CPU_SECONDS(seconds) {
		next = (next + 7919) % FUNCTIONS;
		((void (*)(long))(bare_functions + 64 * next))(3000000);
		usleep(4000);
	}
}

int main(int count, char **arguments)
{
	static const struct mode modes[] = { { "described", described }, { "wander", wander }, {} };

	return mode_run(modes, count, arguments);
}

/* Places where a stack is hard to walk. Build it with assembly.S. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "burn.h"

/* Each counts down from its argument; the last two then call their second. */
void without_cfi(long count);
void calls_the_mover(long count);
void with_unknown_opcode(long count);
void frame_in_register(long count, void (*callback)(void));
void frame_in_memory(long count, void (*callback)(void));
extern const char jit_template[], jit_template_end[];

static double handler_seconds;
static jmp_buf jump;

FRAME void leaf(double seconds)
{
	burn(seconds);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void descend(long depth, double seconds)
{
	if (depth > 1)
		descend(depth - 1, seconds);
	else
		leaf(seconds);
	KEEP_FRAME();
}

FRAME void recursion(double seconds, char **arguments)
{
	descend(strtol(arguments[0], NULL, 10), seconds);
	KEEP_FRAME();
}

FRAME void system_calls(double seconds, char **arguments)
{
	static char buffer[1 << 18];
	int zero = open("/dev/zero", O_RDONLY);

	(void)arguments;
	FOR_CPU_SECONDS(seconds)
		for (int i = 0; i < 100; i++)
			CHECK(read(zero, buffer, sizeof(buffer)) > 0);
}

FRAME void touch(volatile char *memory, size_t size)
{
	for (size_t i = 0; i < size; i += 4096)
		memory[i] = 1;
}

FRAME void page_faults(double seconds, char **arguments)
{
	const size_t size = 1 << 20;

	(void)arguments;
	FOR_CPU_SECONDS(seconds) {
		char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				    -1, 0);

		touch(memory, size);
		munmap(memory, size);
	}
}

FRAME void vdso(double seconds, char **arguments)
{
	(void)arguments;
	FOR_CPU_SECONDS(seconds)
		for (int i = 0; i < 10000; i++)
			seconds_on(CLOCK_MONOTONIC);
}

/* These two are all prologue and epilogue, and the call between them goes through the PLT. */
FRAME long inner(long value)
{
	long (*volatile keep)(long) = inner;

	return getpagesize() + value + (keep != NULL);
}

FRAME long outer(long a, long b, long c)
{
	long first = inner(a), second = inner(b);

	return first * second + inner(c) + a;
}

FRAME void short_calls(double seconds, char **arguments)
{
	(void)arguments;
	FOR_CPU_SECONDS(seconds)
		for (volatile long i = 0; i < 100000; i = i + 1 + (outer(i, i + 1, i + 2) == -1))
			;
}

FRAME void inner_handler(int number)
{
	(void)number;
	leaf(handler_seconds);
	KEEP_FRAME();
}

FRAME void outer_handler(int number)
{
	(void)number;
	raise(SIGUSR2);
	KEEP_FRAME();
}

FRAME void interrupted(void)
{
	raise(SIGUSR1);
	KEEP_FRAME();
}

FRAME void signals(double seconds, char **arguments)
{
	static char stack[1 << 17];
	int flags = arguments[0] ? SA_ONSTACK : 0;

	handler_seconds = seconds;
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = outer_handler, .sa_flags = flags },
		  NULL);
	sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = inner_handler, .sa_flags = flags },
		  NULL);
	interrupted();
	KEEP_FRAME();
}

FRAME void callback(void)
{
	leaf(0.002);
	KEEP_FRAME();
}

FRAME void assembly(double seconds, char **arguments)
{
	const long count = 4000000;

	(void)arguments;
	FOR_CPU_SECONDS(seconds) {
		without_cfi(count);
		calls_the_mover(count);
		with_unknown_opcode(count);
		frame_in_register(count, callback);
		frame_in_memory(count, callback);
	}
}

FRAME void jit(double seconds, char **arguments)
{
	size_t size = jit_template_end - jit_template;
	int fd = -1;
	char *code;

#ifdef __aarch64__
	/* There a callee's frame record does not give the stack pointer, so its caller needs one.
	 */
	__asm__ volatile("" ::"r"(__builtin_frame_address(0)));
#endif
	/* In anonymous memory, in a memory file, or in a file of that name. */
	if (arguments[0])
		fd = strcmp(arguments[0], "memfd") == 0 ?
			     memfd_create("code", 0) :
			     open(arguments[0], O_RDWR | O_CREAT, 0600);
	CHECK(fd < 0 || lseek(fd, 0, SEEK_END) > 0 || ftruncate(fd, 65536) == 0);
	/* Far from the libraries: in a hole that the loader left, it would replace their code. */
	code = mmap((void *)(1UL << 37), size, PROT_READ | PROT_WRITE,
		    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);
	if (memcmp(code, jit_template, size) != 0)
		memcpy(code, jit_template, size);
	CHECK(mprotect(code, size, PROT_READ | PROT_EXEC) == 0);
	__builtin___clear_cache(code, code + size);
	FOR_CPU_SECONDS(seconds)
		((void (*)(long, void (*)(void)))code)(4000000, callback);
}

/* Its frame is aligned and of no fixed size, and most of it is never touched. */
FRAME void big_frame(double seconds, char **arguments)
{
	char aligned[200000] __attribute__((aligned(64)));
	char *variable = __builtin_alloca(strlen(arguments[-1]) * 100);

	__asm__ volatile("" : : "r"(aligned), "r"(variable));
	leaf(seconds);
	KEEP_FRAME();
}

FRAME void *forking_main(void *seconds)
{
	char large[500000];

	__asm__ volatile("" : : "r"(large));
	if (fork() == 0) {
		leaf(*(double *)seconds);
		_exit(0);
	}
	wait(NULL);
	return NULL;
}

/* The child's only thread runs on the stack of the thread that has forked. */
FRAME void forking_thread(double seconds, char **arguments)
{
	pthread_t thread;

	(void)arguments;
	CHECK(pthread_create(&thread, NULL, forking_main, &seconds) == 0);
	pthread_join(thread, NULL);
}

FRAME void *thread_main(void *seconds)
{
	leaf(*(double *)seconds);
	return NULL;
}

FRAME void short_threads(double seconds, char **arguments)
{
	double end = seconds_on(CLOCK_PROCESS_CPUTIME_ID) + seconds, none = 0;
	pthread_t thread;

	(void)arguments;
	while (seconds_on(CLOCK_PROCESS_CPUTIME_ID) < end) {
		CHECK(pthread_create(&thread, NULL, thread_main, &none) == 0);
		pthread_join(thread, NULL);
	}
}

FRAME void jumper(void)
{
	longjmp(jump, 1);
}

FRAME void long_jumps(double seconds, char **arguments)
{
	(void)arguments;
	FOR_CPU_SECONDS(seconds)
		for (volatile int i = 0; i < 10000; i = i + 1)
			if (!setjmp(jump))
				jumper();
}

int main(int count, char **arguments)
{
	static const struct mode modes[] = {
		{ "recursion", recursion },
		{ "system_calls", system_calls },
		{ "page_faults", page_faults },
		{ "vdso", vdso },
		{ "short_calls", short_calls },
		{ "signals", signals },
		{ "assembly", assembly },
		{ "jit", jit },
		{ "big_frame", big_frame },
		{ "short_threads", short_threads },
		{ "long_jumps", long_jumps },
		{ "forking_thread", forking_thread },
		{},
	};

	return mode_run(modes, count, arguments);
}

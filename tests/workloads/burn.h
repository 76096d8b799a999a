/* Uses CPU time in the function that it is written in. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used, visibility("default")))

/* After a call, this keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

#define ALWAYS_INLINE static inline __attribute__((always_inline))

ALWAYS_INLINE double seconds_on(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define FOR_CPU_SECONDS(seconds)                                            \
	for (double end_ = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (seconds); \
	     seconds_on(CLOCK_THREAD_CPUTIME_ID) < end_;)

ALWAYS_INLINE void burn(double seconds)
{
	unsigned long state = 1;

	FOR_CPU_SECONDS(seconds)
		for (int i = 0; i < 1000000; i++) {
			state = state * 3 + 1;
			__asm__ volatile("" : "+r"(state));
		}
}

struct mode {
	const char *name;
	void (*run)(double seconds, char **arguments);
};

/* For a main() that is called as PROGRAM MODE SECONDS [ARGUMENT...]. */
ALWAYS_INLINE int mode_run(const struct mode *modes, int count, char **arguments)
{
	for (; count > 2 && modes->name; modes++) {
		if (strcmp(modes->name, arguments[1]) == 0) {
			modes->run(strtod(arguments[2], NULL), arguments + 3);
			KEEP_FRAME();
			return 0;
		}
	}
	fputs("no such mode\n", stderr);
	return 2;
}

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

/* spin SECONDS [DUTY]: main -> a -> b -> c, for that much CPU time, busy for that share of the
 * time. */
#include "burn.h"

#ifndef LEAF
#define LEAF c
#endif

FRAME void LEAF(double seconds)
{
	burn(seconds);
}

FRAME void b(double seconds)
{
	LEAF(seconds);
	KEEP_FRAME();
}

FRAME void a(double seconds)
{
	b(seconds);
	KEEP_FRAME();
}

int main(int count, char **arguments)
{
	double seconds = count > 1 ? strtod(arguments[1], NULL) : 1;
	double duty = count > 2 ? strtod(arguments[2], NULL) : 1;

	if (duty == 1)
		a(seconds);
	while (duty < 1 && seconds_on(CLOCK_THREAD_CPUTIME_ID) < seconds) {
		double start = seconds_on(CLOCK_THREAD_CPUTIME_ID);

		a(0.003);
		usleep((useconds_t)((seconds_on(CLOCK_THREAD_CPUTIME_ID) - start) * (1 / duty - 1) *
				    1e6));
	}
	KEEP_FRAME();
	return 0;
}

/* periodic PERIOD CYCLES: four equal jobs, each once in a period. Prints each one's CPU seconds. */
#include "burn.h"

#define JOB(name)                                         \
	static FRAME void name(double end)                \
	{                                                 \
		while (seconds_on(CLOCK_MONOTONIC) < end) \
			KEEP_FRAME();                     \
		__asm__ volatile("# " #name);             \
	}

JOB(job_0)
JOB(job_1)
JOB(job_2)
JOB(job_3)

int main(int count, char **arguments)
{
	void (*const jobs[])(double) = { job_0, job_1, job_2, job_3 };
	double used[4] = {}, start = seconds_on(CLOCK_MONOTONIC), step;
	long runs;

	CHECK(count == 3);
	step = strtod(arguments[1], NULL) / 4;
	runs = 4 * strtol(arguments[2], NULL, 10);
	for (long run = 0; run < runs; run++) {
		double before = seconds_on(CLOCK_THREAD_CPUTIME_ID);

		jobs[run % 4](start + (double)(run + 1) * step);
		used[run % 4] += seconds_on(CLOCK_THREAD_CPUTIME_ID) - before;
	}
	for (int i = 0; i < 4; i++)
		printf("job_%d %f\n", i, used[i]);
	return 0;
}

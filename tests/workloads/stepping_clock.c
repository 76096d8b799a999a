/* Preloaded, it adds to CLOCK_REALTIME as many seconds as the link "step" spells. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time)
{
	long result = syscall(SYS_clock_gettime, clock, time);
	char step[32] = "";

	if (clock == CLOCK_REALTIME && readlink("step", step, sizeof(step) - 1) > 0)
		time->tv_sec += strtol(step, NULL, 10);
	return (int)result;
}

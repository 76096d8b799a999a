/* Times and durations are nanoseconds in a uint64_t. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND 1000000UL
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define NEVER UINT64_MAX

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * SECOND + now.tv_nsec;
}

/* The CPU time of all threads of a process, or 0 if it is gone. */
static inline uint64_t clock_of_process(pid_t pid)
{
	struct timespec used;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
		return 0;
	return (uint64_t)used.tv_sec * SECOND + used.tv_nsec;
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC);
}

static inline struct timespec clock_to_timespec(uint64_t time)
{
	return (struct timespec){ (time_t)(time / SECOND), (long)(time % SECOND) };
}

/* A timeout for poll that does not end before @deadline, or one hour. */
static inline int clock_timeout_ms(uint64_t deadline)
{
	uint64_t now = clock_now();

	if (deadline <= now)
		return 0;
	if (deadline - now > 60 * MINUTE)
		return 60 * MINUTE / MILLISECOND;
	return (int)((deadline - now + MILLISECOND - 1) / MILLISECOND);
}

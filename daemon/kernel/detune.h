/*
 * Keeps timers out of step with periodic work. At exactly 19 Hz a timer meets a job that runs once
 * a second at the same point each time, or never. So a timer runs faster than its frequency by a
 * fraction of a hertz that no ratio of small numbers is near, and bpf/programs/ticks.bpf.h drops
 * the surplus. Some other period is in step with that rate, so the fraction changes now and then.
 */
#pragma once

#include <stdint.h>

struct tuning {
	uint64_t period;  /* of the timer */
	uint64_t surplus; /* the share of its ticks to drop, of WHOLE_TICK */
};

/*
 * A tuning that gives one sample each @period on average. Successive values of @turn give different
 * rates.
 */
struct tuning detune(uint64_t period, uint64_t turn);

/* How long to keep a tuning. It is random, so that no work is in step with the changes either. */
uint64_t detune_duration(void);

#include "daemon/kernel/detune.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/macros.h"
#include "bpf/abi/abi.h"

#define SHORTEST_TUNING (10 * SECOND)
#define LONGEST_TUNING (30 * SECOND)

/* Added to the frequency, in hertz. They come from the golden ratio and the square root of 2. */
static const double fractions[] = { 0.381966, 0.618034, 0.414214, 0.585786 };

struct tuning detune(uint64_t period, uint64_t turn)
{
	double rate = (double)SECOND / (double)period + fractions[turn % ARRAY_SIZE(fractions)];
	uint64_t shorter = (uint64_t)(SECOND / rate);

	return (struct tuning){ shorter, (period - shorter) * WHOLE_TICK / period };
}

uint64_t detune_duration(void)
{
	return SHORTEST_TUNING + hash_jitter(LONGEST_TUNING - SHORTEST_TUNING);
}

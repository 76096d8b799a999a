#include "daemon/common/counters.h"

#define STOP_TEXT(name, counter, text) [STOP_##name] = (text),
#define STOP_WRITE(name, counter, text) \
	fprintf(out, "truncated_%s %lu\n", counter, counters->stops[STOP_##name]);
#define COUNTER_WRITE(name) fprintf(out, "%s %lu\n", #name, counters->name);
#define COUNTER_ADD(name) sum->name += more->name;

const char *stop_text(enum stop stop)
{
	static const char *const texts[STOP_COUNT] = { TRUNCATION_REASONS(STOP_TEXT) };

	return texts[stop];
}

double counters_whole_share(const struct counters *counters)
{
	uint64_t whole = counters->stops[STOP_WHOLE], all = whole;

	for (int stop = STOP_FIRST_TRUNCATED; stop < STOP_COUNT; stop++)
		all += counters->stops[stop];
	if (!all)
		return 100;
	/* Rounded down, so that 100.0% means all. */
	whole = 1000 * whole / all;
	return (double)whole / 10;
}

void counters_write(const struct counters *counters, FILE *out)
{
	COUNTERS(COUNTER_WRITE)
	fprintf(out, "stacks_whole %lu\n", counters->stops[STOP_WHOLE]);
	fprintf(out, "stacks_kernel_only %lu\n", counters->stops[STOP_NO_USER_STACK]);
	TRUNCATION_REASONS(STOP_WRITE)
}

void counters_add(struct counters *sum, const struct counters *more)
{
	COUNTERS(COUNTER_ADD)
	for (int stop = 0; stop < STOP_COUNT; stop++)
		sum->stops[stop] += more->stops[stop];
}

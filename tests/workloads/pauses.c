/*
 * pauses SECONDS FILE: reads the clock without rest, 60 calls deep, and writes when and for how
 * long it was kept from doing so, in nanoseconds.
 */
#include "burn.h"

#define DEPTH 60
#define SHORTEST_PAUSE 1e-6
#define MAX_PAUSES 200000

static struct {
	double start;
	double length;
} pauses[MAX_PAUSES];

FRAME int watch(int depth, double seconds)
{
	double last = seconds_on(CLOCK_MONOTONIC), end = last + seconds;
	int count = 0;

	if (depth) {
		count = watch(depth - 1, seconds);
		KEEP_FRAME();
		return count;
	}
	while (last < end && count < MAX_PAUSES) {
		double now = seconds_on(CLOCK_MONOTONIC);

		pauses[count].start = last;
		pauses[count].length = now - last;
		count += now - last > SHORTEST_PAUSE;
		last = now;
	}
	return count;
}

int main(int count, char **arguments)
{
	FILE *out;

	CHECK(count == 3 && (out = fopen(arguments[2], "w")));
	count = watch(DEPTH, strtod(arguments[1], NULL));
	for (int i = 0; i < count; i++)
		fprintf(out, "%.0f %.0f\n", pauses[i].start * 1e9, pauses[i].length * 1e9);
	return fclose(out) != 0;
}

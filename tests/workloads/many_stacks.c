/* many_stacks SECONDS: a random way down through left and right, so hardly two stacks are alike. */
#include "burn.h"

#define DEPTH 20

static volatile unsigned long turns[2];

FRAME void right(unsigned long way, int depth);

FRAME void left(unsigned long way, int depth)
{
	if (depth)
		(way & 1 ? left : right)(way >> 1, depth - 1);
	for (int i = 0; !depth && i < 2000; i++)
		turns[0]++;
	KEEP_FRAME();
}

FRAME void right(unsigned long way, int depth)
{
	if (depth)
		(way & 1 ? left : right)(way >> 1, depth - 1);
	for (int i = 0; !depth && i < 2000; i++)
		turns[1]++;
	KEEP_FRAME();
}

int main(int count, char **arguments)
{
	double seconds = count > 1 ? strtod(arguments[1], NULL) : 1;
	unsigned long seed = 1;

	while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < seconds) {
		for (int i = 0; i < 1000; i++) {
			seed = seed * 6364136223846793005UL + 1442695040888963407UL;
			left(seed >> 32, DEPTH);
		}
	}
	return 0;
}

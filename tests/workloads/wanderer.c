/* wanderer SECONDS: burns that long in each of its functions, which lie too far apart to read
 * ahead. */
#include <poll.h>

#include "burn.h"

#define PLACE(number)                                                             \
	__attribute__((aligned(16384))) FRAME void place_##number(double seconds) \
	{                                                                         \
		burn(seconds + (number)*1e-9);                                    \
		KEEP_FRAME();                                                     \
	}
#define VISIT(number) place_##number(seconds);
#define FOUR(each, tens) each(tens##0) each(tens##1) each(tens##2) each(tens##3)
#define ALL(each) FOUR(each, 1) FOUR(each, 2) FOUR(each, 3) FOUR(each, 4)

ALL(PLACE)

/* It keeps busy in one place, so that its file is in use and needs no read. */
static void line_await(void)
{
	while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 0))
		for (int i = 0; i < 1000000; i++)
			KEEP_FRAME();
	CHECK(read(0, &(char){ 0 }, 1) == 1);
}

int main(int count, char **arguments)
{
	double seconds = count > 1 ? strtod(arguments[1], NULL) : 1;

	/* It waits for a line before the first half, the second half, and its end. */
	line_await();
	FOUR(VISIT, 1) FOUR(VISIT, 2) line_await();
	FOUR(VISIT, 3) FOUR(VISIT, 4) line_await();
	return 0;
}

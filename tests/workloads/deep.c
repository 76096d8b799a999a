/* deep FRAMES: spins for ever under that many calls. It has nothing that an unwinder may refuse. */
#include "burn.h"

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME static void descend(long depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		burn(1e9);
	KEEP_FRAME();
}

int main(int count, char **arguments)
{
	descend(count > 1 ? strtol(arguments[1], NULL, 10) : 1);
	KEEP_FRAME();
	return 0;
}

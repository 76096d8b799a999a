/* hoard: main -> keep, which leaks 16 blocks of 4 MiB. It needs nothing but an old libc. */
#include "burn.h"

void *volatile kept;

FRAME void keep(void)
{
	kept = malloc(4 << 20);
	KEEP_FRAME();
}

int main(void)
{
	for (int i = 0; i < 16; i++)
		keep();
	return 0;
}

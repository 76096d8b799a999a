/* A library whose one hot function is named by -DLEAF. With -DPADDING its frame is larger. */
#include "burn.h"

#ifndef LEAF
#define LEAF library_leaf
#endif
#ifndef PADDING
#define PADDING 8
#endif

FRAME static void LEAF(double seconds)
{
	volatile char padding[PADDING];

	padding[0] = 0;
	burn(seconds + padding[0]);
}

FRAME void library_run(double seconds)
{
	LEAF(seconds);
	KEEP_FRAME();
}

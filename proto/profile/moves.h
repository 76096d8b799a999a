/*
 * Finds the source trees that the two sides of a difference have in different places, as two
 * releases or checkouts of one program do.
 */
#pragma once

#include "base/interner.h"

/* Where something occurs. In a profile that is no difference, everything is IN_MAIN. */
enum presence {
	IN_MAIN = 1 << 0,
	IN_BASE = 1 << 1,
	IN_BOTH = IN_MAIN | IN_BASE,
};

struct file_use {
	enum presence presence;
	uint32_t service; /* any number for the one service that runs it; else 0 */
	uint32_t hottest; /* any number for the name of its function with the most samples */
	double main_weight, weight; /* its samples on the main side, and on both */
};

/*
 * @paths are normalized, and @uses has an entry for each. Sets @aliases[i], for a file of the
 * base, to the same file of the main side, and for any other to i. Returns a sentence for the user
 * if anything has moved, to be freed; or NULL.
 */
char *moves_find(const struct interner *paths, const struct file_use *uses, uint32_t *aliases);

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

/*
 * @paths are normalized, and @presences has an entry for each. Sets @aliases[i], for a file of the
 * base, to the same file of the main side, and for any other to i. Returns a sentence for the user
 * if anything has moved, to be freed; or NULL.
 */
char *moves_find(const struct interner *paths, const uint8_t *presences, uint32_t *aliases);

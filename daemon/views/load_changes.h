/* Finds the moments at which a row's load changed and stayed so. */
#pragma once

#include "daemon/views/load.h"

/* The load was steady in the steps from @first up to @at, and again from there up to @end. */
struct load_change {
	const struct load_row *row;
	size_t first, at, end;
	double before, after; /* values per nanosecond */
	double size;	      /* for ranking */
};

struct load_changes {
	VECTOR_FIELDS(struct load_change);
};

/* Lists the largest first. */
void load_changes_find(const struct load *load, struct load_changes *ret);

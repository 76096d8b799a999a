/*
 * Decides which variants are one function. A function is its name, its language and its source
 * file; where no file is known, its module stands in.
 */
#pragma once

#include "proto/profile/variants.h"

struct identity {
	uint32_t function; /* the number of the variant that stands for all of the function's */
	uint32_t file;	   /* the function's own, among the variants' files; or 0 */

	/* How many last components of @file tell it from functions of the same name; or 0. */
	uint32_t qualifier_components;
	uint32_t line; /* its first, if that is part of what it is; or 0 */
};

/* Returns an entry for each variant. Free it. */
struct identity *identities_find(const struct variants *variants);

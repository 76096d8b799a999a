/* Compares a heap profile's bytes in use with the resident size of its processes. */
#pragma once

#include "proto/profile/profile.h"

struct resident_text {
	char text[160];
};

/*
 * Such as "25MiB in use of 266MiB resident". It is empty if the profile has no resident size. The
 * base of a difference is left out. For a memory profile, it says which question that answers.
 */
struct resident_text resident_describe(const struct profile *profile);

/* Such as " of 266MiB resident", or empty. */
struct resident_text resident_describe_size(const struct profile *profile);

/* The sampled allocations that are in use, by address. Any thread may call these at any time. */
#pragma once

#include "preload/sampler.h"

/* Returns false if there is no room. */
bool table_add(const void *block, struct remembered remembered);

struct remembered table_remove(const void *block);

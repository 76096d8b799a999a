/* The working memory of a walk of V8's frames. */
#pragma once

#include <stdint.h>

struct javascript_walk {
	uint64_t frame;
};

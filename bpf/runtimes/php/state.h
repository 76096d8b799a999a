/* The working memory of a walk of PHP's frames. */
#pragma once

#include <stdint.h>

struct php_walk {
	uint64_t frame;
};

/* Where one build of PHP keeps what a walk reads. */
#pragma once

#include <stdint.h>

struct php_layout {
	uint16_t unused;
};

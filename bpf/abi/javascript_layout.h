/* Where one build of V8 keeps what a walk reads. */
#pragma once

#include <stdint.h>

struct javascript_layout {
	uint16_t unused;
};

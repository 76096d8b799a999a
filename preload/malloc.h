/* The malloc family, which every libc defines and this library exports. */
#pragma once

#include "preload/rebind.h"

#pragma GCC visibility push(hidden)

void malloc_family_wrap(struct rebindings *rebindings);

#pragma GCC visibility pop

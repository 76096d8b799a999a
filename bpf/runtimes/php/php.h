/* No version of PHP is walked yet. */
#pragma once

#include "bpf/runtimes/walk.h"

INLINE int php_begin(walk_handle handle)
{
	(void)handle;
	return STOP_WHOLE;
}

#define php_steps php_begin

DEFINE_SIDE_WALK(php)

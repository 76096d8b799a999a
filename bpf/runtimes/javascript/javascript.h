/* No version of V8 is walked yet. */
#pragma once

#include "bpf/runtimes/walk.h"

INLINE int javascript_begin(walk_handle handle)
{
	(void)handle;
	return STOP_WHOLE;
}

#define javascript_steps javascript_begin

DEFINE_SIDE_WALK(javascript)

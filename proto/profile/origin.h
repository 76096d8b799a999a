/* Whose code a frame is, as far as its name, source file and module tell. */
#pragma once

#include "proto/profile/frame_kind.h"

/* From the furthest to the nearest to the program's owner. */
enum origin {
	ORIGIN_INTERPRETER, /* the native code of CPython, a JVM and their kin */
	ORIGIN_SYSTEM,	    /* the kernel, the C library, and code without a name */
	ORIGIN_STANDARD_LIBRARY,
	ORIGIN_DEPENDENCY,
	ORIGIN_OWN,
};

/* @module is a path, or a base name. */
bool module_is_interpreter(const char *module);

/* Whether an interpreter or a virtual machine runs such frames. */
static inline bool frame_kind_is_interpreted(enum frame_kind kind)
{
	return kind >= FRAME_KIND_PYTHON && kind < FRAME_KIND_JIT;
}

/* @file and @module are paths, or "". */
enum origin origin_find(enum frame_kind kind, const char *name, const char *file,
			const char *module);

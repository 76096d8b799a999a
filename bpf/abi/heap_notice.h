/*
 * What the preloaded library tells the kernel side. It calls wait4() for a pid that cannot exist,
 * with a notice in the place of the resource usage. The call fails at once, but passes a tracepoint
 * that little else does. A running program may have an older library, so this may only grow.
 */
#pragma once

#include <stdint.h>

#define HEAP_LIBRARY "liblsprofd-heap.so"
#define HEAP_INTERVAL_VARIABLE "LSPROFD_HEAP_INTERVAL"
#define HEAP_PYTHON_VARIABLE "LSPROFD_HEAP_PYTHON"

#define HEAP_DEFAULT_INTERVAL (512UL << 10)
#define HEAP_MAX_INTERVAL (1UL << 30)

/* The pid is this plus the notice's type. */
#define HEAP_NOTICE_PID 0x7f6c7300

/*
 * The unused fourth argument of the clock_gettime() before a notice. If a seccomp filter kills a
 * program for that call, the mark shows that the call was the library's.
 */
#define HEAP_CLOCK_MARK 0x6c7370726f666421

enum heap_notice_type {
	HEAP_ALLOCATED,
	HEAP_FREED,
	HEAP_STARTED,
	HEAP_BYPASSED,	/* the program's malloc does not come through the library */
	HEAP_SANDBOXED, /* the last notice: a seccomp filter may not allow more */
	HEAP_UNBOUND,	/* the last notice: some references could not be rebound */
	HEAP_NOTICE_TYPES,
};

/* What a sample stands for, or several together. */
struct heap_amount {
	int64_t bytes;
	int64_t objects;
};

struct heap_notice {
	uint64_t serial; /* of the allocation; 0 if the library will not notice its free */
	struct heap_amount amount;
	struct heap_amount in_use; /* the live total of all earlier samples */
};

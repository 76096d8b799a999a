/*
 * Reads and decodes the instruction at a path's pc. The file that includes this one defines what
 * bpf/unwind/code_scan.h asks for.
 */
#pragma once

#include "bpf/unwind/code_scan_state.h"

#ifdef ARCH_X86_64
#include "bpf/unwind/decode_x86_64.h"
#else
#include "bpf/unwind/decode_arm64.h"
#endif

/* Fills the code buffer around the path's pc. Unreadable bytes become zeros, which end a path. */
WALKER int code_fetch(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);

	if (!scan || scan->path.pc - CODE_BEHIND - scan->buffer_start <=
			     CODE_BUFFER_SIZE - CODE_BEHIND - CODE_AHEAD)
		return 0;
	scan->buffer_start = (scan->path.pc - CODE_BEHIND) & ~(CODE_LINE - 1UL);
	for (uint64_t at = 0; at < CODE_BUFFER_SIZE; at += CODE_LINE)
		if (!code_read(handle, scan->buffer_start + at, scan->buffer + at))
			__builtin_memset(scan->buffer + at, 0, CODE_LINE);
	return 0;
}

/* Reads the frames that V8 would rebuild at an exit of optimised code, from its translations. */
#pragma once

#include "daemon/host/runtimes/function.h"

struct translated_frame {
	uint32_t operation; /* its number in the translation */
	uint32_t literal;   /* of its SharedFunctionInfo */
	uint32_t position;  /* in the bytecode */
};

struct translated_frames {
	VECTOR_FIELDS(struct translated_frame);
};

/* All but @parts starts zeroed. */
struct translations {
	const struct function_parts *parts;
	size_t effort;
	uint64_t basis_end; /* 1 more than the offset of the translation that @basis is of */
	struct translated_frames basis;
};

static inline void translations_deinit(struct translations *translations)
{
	vector_free(&translations->basis);
}

/* Replaces the contents of @ret by the frames of exit number @exit, from the outermost; or by none.
 */
void translations_find(struct translations *translations, uint64_t exit,
		       struct translated_frames *ret);

/* Puts together the pieces in which the kernel side sends a definition. */
#pragma once

#include "daemon/host/runtimes/function.h"

/* It starts zeroed. The pieces of a part follow one another. */
struct raw_definition {
	uint64_t key;
	uint32_t last_part;
	uint32_t kind;
	uint32_t version;
	int32_t first_line;
	bool is_named; /* it is kept without lines, while it waits for those */
	struct buffer bytes;
	struct {
		bool is_there;
		uint32_t start;
		uint32_t size;
		uint32_t detail;
	} parts[FUNCTION_PARTS];
};

/* Takes the next piece from one CPU. Returns true if that has ended the definition. */
bool raw_definition_add(struct raw_definition *raw, const struct function_piece *piece);

/* Makes it ready for the next definition. */
void raw_definition_reset(struct raw_definition *raw);

/* The parts point into @raw, and have no scripts yet. */
struct function_parts raw_definition_parts(const struct raw_definition *raw);

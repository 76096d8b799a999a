/* Finds the lines of a script's source, which may come in pieces. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

/* Code on a later line has no line. */
#define MAX_SCRIPT_LINES 750000

/* It starts zeroed, but for @character_size, which is 2 or else counts as 1. */
struct script_lines {
	uint32_t character_size;
	uint32_t position;
	uint32_t last_character;
	struct u32_vector starts; /* of each line but the first; at most MAX_SCRIPT_LINES */
};

/* Takes the next whole characters. Lines end as JavaScript's do. */
void script_lines_add(struct script_lines *lines, struct cursor text);

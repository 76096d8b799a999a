/*
 * All that is kept of a script's source: where its lines start, and which class each method is in.
 * An outline has the count of starts and the count of members, as 32-bit words. Then come the start
 * of each line but the first, each struct class_member, and the names of the classes.
 */
#pragma once

#include "base/cursor.h"
#include "symbolize/runtimes/class_scan.h"

/* Code on a later line has no line. */
#define MAX_SCRIPT_LINES 750000

/* It starts zeroed, but for @character_size, which is 2 or else counts as 1. */
struct outliner {
	uint32_t character_size;
	uint32_t position;
	uint32_t last_character;
	struct u32_vector starts;
	struct class_scan classes;
};

/* Takes the next whole characters. Lines end as JavaScript's do. */
void outliner_add(struct outliner *outliner, struct cursor text);

/* Appends the outline to @out, and frees what @outliner has. */
void outliner_finish(struct outliner *outliner, struct buffer *out);

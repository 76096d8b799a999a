/* A script: a source that the runtime holds, in which its functions have positions and not lines.
 */
#pragma once

#include "base/cursor.h"
#include "symbolize/runtimes/class_scan.h"

/* A start has only its low 16 bits. Each block of that many characters has its first start's index.
 */
struct outline {
	uint32_t member_count;
	uint32_t block_count;
	uint32_t start_count;
	uint32_t names_size;
	struct class_member members[]; /* then the blocks, the starts, and the classes' names */
};

/* One that is unknown is zeroed. */
struct script {
	const char *file;
	int32_t line_offset;
	const struct outline *outline; /* or NULL */
};

/*
 * Puts a struct outline into the empty @out. @raw is as in symbolize/runtimes/outline.h, but
 * untrusted. Returns false if it is too short.
 */
bool outline_pack(struct buffer *out, struct cursor raw);

/* The class of the method whose parameters begin at @position, or NULL. */
const char *script_class(struct script script, uint32_t position);

/* The line of a position, or 0. */
int64_t script_line(struct script script, uint64_t position);

/* Appends a text that is in runs; see TEXT_RUN_IS_WIDE. */
void script_text_append(struct buffer *out, struct cursor runs);

/* The same for the name of a script. That of a module is a URL, and becomes its path. */
void script_file_append(struct buffer *out, struct cursor name);

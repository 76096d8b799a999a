/* A script: a source that the runtime holds, in which its functions have positions and not lines.
 */
#pragma once

#include "base/cursor.h"
#include "symbolize/runtimes/class_scan.h"

/* A start has only its low 16 bits. Each block of that many characters has its first start's index.
 */
struct script {
	int32_t line_offset;
	uint32_t has_outline;
	uint32_t member_count;
	uint32_t block_count;
	uint32_t start_count;
	uint32_t names_size;
	struct class_member members[]; /* then blocks, starts, the classes' names and the file's */
};

/*
 * Appends a struct script to the empty @out. @outline is as in symbolize/runtimes/outline.h, but
 * untrusted. It is empty if the source is unknown.
 */
void script_make(struct buffer *out, const char *file, int32_t line_offset, struct cursor outline);

/* The class of the method whose parameters begin at @position, or NULL. @script may be NULL. */
const char *script_class(const struct script *script, uint32_t position);

const char *script_file(const struct script *script);

/* The line of a position, or 0. @script may be NULL. */
int64_t script_line(const struct script *script, uint64_t position);

/* Appends a text that is in runs; see TEXT_RUN_IS_WIDE. */
void script_text_append(struct buffer *out, struct cursor runs);

/* The same for the name of a script. That of a module is a URL, and becomes its path. */
void script_file_append(struct buffer *out, struct cursor name);

/* gzip streams. What is read is untrusted. */
#pragma once

#include <stdio.h>

#include "base/cursor.h"
#include "base/vector.h"

/* A note is a subfield of gzip's extra field. Two with this many bytes together fit in a head. */
#define GZIP_MAX_NOTE (16 * KIB - 20)
#define GZIP_HEAD_SIZE (16 * KIB)

/* The ids of subfields. */
enum gzip_note {
	NOTE_SERVICES = 'L' | 'S' << 8,
	NOTE_OOM_KILLS = 'L' | 'K' << 8,
};

/* A stream that compresses into @out. Closing it leaves @out open, with any error in ferror(). */
FILE *gzip_open(FILE *out);

/* For bytes that are in memory anyway. It takes less than half the time of a stream. */
struct buffer gzip_compress(const struct buffer *plain);

bool gzip_is(const struct buffer *file);

/* Appends all members to @out. Returns -EFBIG past @limit bytes, and else -EBADMSG on failure. */
int gzip_read(const struct buffer *file, size_t limit, struct buffer *out);

/* Appends @note to the extra field of a file that was written here. Other readers pass over it. */
void gzip_add_note(struct buffer *file, enum gzip_note id, const struct buffer *note);

/* The note, from the start of a file. The cursor has failed if there is none. */
struct cursor gzip_find_note(const void *head, size_t size, enum gzip_note id);

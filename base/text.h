/* Strings, and making strangers' bytes safe to show. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

/*
 * Appends @text as valid UTF-8 that cannot steer a terminal or break a line: each invalid byte,
 * control character and direction override becomes U+FFFD. Stops between characters before more
 * than @limit bytes are added.
 */
void text_append_inert(struct buffer *out, const char *text, size_t limit);

/*
 * If @bytes are UTF-16 with a byte order mark, as PowerShell's redirections write it, puts them
 * into the empty @out as UTF-8 and returns true.
 */
bool text_from_utf16(const struct buffer *bytes, struct buffer *out);

/* Appends a code point as UTF-8. Zero and invalid ones become U+FFFD. */
void text_append_point(struct buffer *out, uint32_t point);

/* The rest of @text after @prefix, or NULL. */
const char *text_after(const char *text, const char *prefix);

bool text_ends_with(const char *text, const char *suffix);

/* Cuts off the white space at both ends, no-break spaces included, and returns the new start. */
char *text_trim(char *text);

/* What follows the last slash. */
const char *text_base_name(const char *path);

static inline bool text_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* Parses all of @text as a decimal number with no sign. */
bool text_to_u64(const char *text, uint64_t *ret);

/* The number after @field, as in the files of /proc; or 0. */
uint64_t text_number_after(const char *text, const char *field);

/* The words of commands that a report gives its reader to run. */
#pragma once

#include "base/vector.h"

/* Whether a shell takes @text as one word without quotes. */
bool shell_word_is_plain(const char *text);

/* Appends @text, which may be any bytes, as one inert word. */
void shell_append_word(struct buffer *out, const char *text);

/* Streams the parts of large JSON documents, which would take many times their size as a tree. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* A quoted string that is safe inside a <script> element too. @text may be any bytes. */
void json_put_string(const char *text, FILE *out);

/* Writes a comma first, unless @index is 0. */
void json_put_number(size_t index, int64_t number, FILE *out);

static inline void json_put_comma(size_t index, FILE *out)
{
	if (index)
		putc_unlocked(',', out);
}

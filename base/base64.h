#pragma once

#include "base/vector.h"

void base64_encode(const struct buffer *bytes, struct buffer *out);

/* Appends the bytes that @text encodes, up to its padding or any other character. */
void base64_decode(const char *text, struct buffer *out);

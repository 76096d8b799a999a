#include "daemon/views/shell.h"

#include "base/cleanup.h"
#include "base/text.h"

#define PLAIN_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:@+-"

bool shell_word_is_plain(const char *text)
{
	return *text && !text[strspn(text, PLAIN_BYTES)];
}

void shell_append_word(struct buffer *out, const char *text)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	if (shell_word_is_plain(text))
		return buffer_append_string(out, text);
	text_append_inert(&inert, text, SIZE_MAX);
	buffer_append_string(out, "'");
	/* Outside quotes, bash and fish agree on what a backslash does. */
	for (const char *next = buffer_string(&inert); *next; next++)
		buffer_printf(out, strchr("'\\", *next) ? "'\\%c'" : "%c", *next);
	buffer_append_string(out, "'");
}

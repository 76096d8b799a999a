#include "daemon/views/json_text.h"

#include "base/text.h"
#include "proto/profile/quantity.h"

void json_put_string(const char *text, FILE *out)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	text_append_inert(&inert, text, SIZE_MAX);
	putc_unlocked('"', out);
	vector_foreach(byte, &inert) {
		if (*byte == '<' || *byte == '>' || *byte == '&' || *byte == '"' || *byte == '\\')
			fprintf(out, "\\u%04x", *byte);
		else
			putc_unlocked(*byte, out);
	}
	putc_unlocked('"', out);
}

void json_put_number(size_t index, int64_t number, FILE *out)
{
	char text[24], *end = text + sizeof(text), *at = end;
	uint64_t rest = magnitude(number);

	do
		*--at = (char)('0' + rest % 10);
	while (rest /= 10);
	if (number < 0)
		*--at = '-';
	if (index)
		*--at = ',';
	fwrite_unlocked(at, 1, end - at, out);
}

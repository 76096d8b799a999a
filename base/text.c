#include "base/text.h"

#include <errno.h>
#include <iconv.h>

#define REPLACEMENT "\xef\xbf\xbd"

/* Returns the length of the character at @bytes, or 0 if it is not valid UTF-8. */
static size_t decode(const uint8_t *bytes, uint32_t *ret)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length;
	uint32_t code;

	if (bytes[0] < 0x80) {
		*ret = bytes[0];
		return 1;
	}
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return 0;
	length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < smallest[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	*ret = code;
	return length;
}

static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

void text_append_inert(struct buffer *out, const char *text, size_t limit)
{
	size_t plain = 0;

	while (plain < limit && text[plain] >= ' ' && text[plain] <= '~')
		plain++;
	buffer_append(out, text, plain);
	text += plain;
	limit -= plain;
	while (*text) {
		uint32_t code = 0;
		size_t length = decode((const uint8_t *)text, &code);
		bool keep = length && !is_control(code);
		size_t size = keep ? length : strlen(REPLACEMENT);

		if (size > limit)
			return;
		buffer_append(out, keep ? text : REPLACEMENT, size);
		limit -= size;
		text += length ? length : 1;
	}
}

bool text_from_utf16(const struct buffer *bytes, struct buffer *out)
{
	size_t left = bytes->count, room = left / 2 * 3;
	char *in = (char *)bytes->items, *end;
	iconv_t converter;

	if (left < 2 || (memcmp(in, "\xff\xfe", 2) != 0 && memcmp(in, "\xfe\xff", 2) != 0))
		return false;
	converter = iconv_open("UTF-8", "UTF-16");
	if ((intptr_t)converter == -1)
		return false;
	vector_reserve(out, room);
	end = (char *)out->items;
	iconv(converter, &in, &left, &end, &room);
	iconv_close(converter);
	out->count = end - (char *)out->items;
	return !left;
}

void text_append_point(struct buffer *out, uint32_t point)
{
	unsigned int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

	if (!point || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff)) {
		buffer_append_string(out, REPLACEMENT);
		return;
	}
	vector_push(out, (more ? 0xff80 >> more : 0) | point >> 6 * more);
	while (more--)
		vector_push(out, 0x80 | (point >> 6 * more & 0x3f));
}

const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && text_equal(text + length - suffix_length, suffix);
}

char *text_trim(char *text)
{
	static const char *const spaces[] = {
		" ", "\t", "\r", "\n", "\f", "\v", "\u00a0", "\ufeff"
	};
	char *end = text + strlen(text);

	for (size_t i = 0; i < ARRAY_SIZE(spaces);) {
		size_t length = strlen(spaces[i]);

		if ((size_t)(end - text) >= length && text_equal(end - length, spaces[i]))
			*(end -= length) = 0;
		else if (text_after(text, spaces[i]))
			text += length;
		else
			length = 0;
		i = length ? 0 : i + 1;
	}
	return text;
}

const char *text_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

bool text_to_u64(const char *text, uint64_t *ret)
{
	uint64_t value;
	char *end;

	if (*text < '0' || *text > '9')
		return false;
	errno = 0;
	value = strtoull(text, &end, 10);
	if (errno || *end)
		return false;
	*ret = value;
	return true;
}

uint64_t text_number_after(const char *text, const char *field)
{
	const char *found = strstr(text, field);

	return found ? strtoull(found + strlen(field), NULL, 10) : 0;
}

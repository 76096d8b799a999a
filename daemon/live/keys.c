#include "daemon/live/keys.h"

#define LONGEST_SEQUENCE 32

/* By what follows ESC [ or ESC O. */
static int sequence_find(const uint8_t *text, size_t size)
{
	static const struct {
		const char *text;
		enum key key;
	} sequences[] = {
		{ "A", KEY_UP },       { "B", KEY_DOWN },     { "C", KEY_RIGHT },
		{ "D", KEY_LEFT },     { "H", KEY_HOME },     { "1~", KEY_HOME },
		{ "7~", KEY_HOME },    { "F", KEY_END },      { "4~", KEY_END },
		{ "8~", KEY_END },     { "5~", KEY_PAGE_UP }, { "6~", KEY_PAGE_DOWN },
		{ "Z", KEY_BACK_TAB }, { "M", KEY_ENTER },
	};

	for (size_t i = 0; i < ARRAY_SIZE(sequences); i++)
		if (strlen(sequences[i].text) == size && memcmp(sequences[i].text, text, size) == 0)
			return sequences[i].key;
	return KEY_UNKNOWN;
}

int key_take(struct buffer *typed, bool is_overdue)
{
	const uint8_t *bytes = typed->items;
	size_t size = 1;
	int key;

	if (!typed->count || (*bytes == KEY_ESCAPE && typed->count == 1 && !is_overdue))
		return KEY_NONE;
	key = *bytes == '\r' ? KEY_ENTER : *bytes == '\b' ? KEY_BACKSPACE : *bytes;
	if (key == KEY_ESCAPE && typed->count > 1 && (bytes[1] == '[' || bytes[1] == 'O')) {
		/* Parameters come before the final byte. */
		for (size = 2; size < typed->count && bytes[size] >= ' ' && bytes[size] < '@';)
			size++;
		if (size == typed->count && size < LONGEST_SEQUENCE && !is_overdue)
			return KEY_NONE;
		size = MIN(size + 1, typed->count);
		key = sequence_find(bytes + 2, size - 2);
	}
	vector_remove(typed, 0, size);
	return key;
}

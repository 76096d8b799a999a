/* Names are those of PHP's backtraces, such as "App\Shop::price". */
#include "daemon/host/runtimes/function.h"

#define TOP_LEVEL_NAME "{main}"

/* A part is a whole string of PHP's. An anonymous class has its place after a zero byte. */
static void string_append(struct buffer *out, struct cursor string)
{
	struct cursor text = cursor_at(string, PHP_STRING_TEXT);

	if (cursor_left(&text))
		buffer_append(out, text.position,
			      strnlen((const char *)text.position, cursor_left(&text)));
}

void php_describe(const struct function_parts *parts, struct function_text *text)
{
	string_append(&text->name, parts->bytes[PART_OWNER]);
	if (text->name.count)
		buffer_append(&text->name, "::", 2);
	if (parts->bytes[PART_NAME].failed)
		buffer_append(&text->name, TOP_LEVEL_NAME, strlen(TOP_LEVEL_NAME));
	string_append(&text->name, parts->bytes[PART_NAME]);
	string_append(&text->file, parts->bytes[PART_FILE]);
}

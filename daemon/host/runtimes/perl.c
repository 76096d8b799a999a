/* Names are those of caller(), such as "Shop::Cart::price". */
#include "daemon/host/runtimes/function.h"

/* Perl keeps a name in Latin-1 if its characters allow that. */
static void text_append(struct buffer *out, const struct function_parts *parts,
			enum function_part part)
{
	struct cursor text = parts->bytes[part];

	for (uint8_t byte; cursor_left(&text) && (byte = cursor_u8(&text));) {
		if (byte >= 0x80 && parts->details[part] == PERL5_TEXT_IS_LATIN1) {
			vector_push(out, 0xc0 | byte >> 6);
			byte &= 0xbf;
		}
		vector_push(out, byte);
	}
}

void perl_describe(const struct function_parts *parts, struct function_text *text)
{
	text_append(&text->name, parts, PART_OWNER);
	if (text->name.count)
		buffer_append(&text->name, "::", 2);
	text_append(&text->name, parts, PART_NAME);
	text_append(&text->file, parts, PART_FILE);
}

#include "symbolize/runtimes/script_lines.h"

#define LINE_SEPARATOR 0x2028
#define PARAGRAPH_SEPARATOR 0x2029

void script_lines_add(struct script_lines *lines, struct cursor text)
{
	size_t size = lines->character_size == 2 ? 2 : 1, count = cursor_left(&text) / size;
	uint32_t last = lines->last_character;
	const uint8_t *at = text.position;

	for (size_t i = 0; i < count; i++, at += size) {
		uint32_t character = size == 2 ? at[0] | at[1] << 8 : at[0];

		if ((character == '\n' || character == '\r' || character == LINE_SEPARATOR ||
		     character == PARAGRAPH_SEPARATOR) &&
		    lines->starts.count < MAX_SCRIPT_LINES) {
			lines->starts.count -= character == '\n' && last == '\r';
			vector_push(&lines->starts, lines->position + i + 1);
		}
		last = character;
	}
	lines->position += count;
	lines->last_character = last;
}

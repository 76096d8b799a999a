#include "symbolize/runtimes/outline.h"

void outliner_add(struct outliner *outliner, struct cursor text)
{
	size_t size = outliner->character_size == 2 ? 2 : 1;
	struct u32_vector *starts = &outliner->starts;

	for (const uint8_t *bytes; (bytes = cursor_bytes(&text, size)); outliner->position++) {
		uint32_t character = size == 2 ? bytes[0] | bytes[1] << 8 : bytes[0];

		if (character_ends_line(character) && starts->count < MAX_SCRIPT_LINES) {
			starts->count -= character == '\n' && outliner->last_character == '\r';
			vector_push(starts, outliner->position + 1);
		}
		outliner->last_character = character;
		class_scan_add(&outliner->classes, character, outliner->position);
	}
}

void outliner_finish(struct outliner *outliner, struct buffer *out)
{
	struct class_scan *classes = &outliner->classes;
	uint32_t counts[] = { outliner->starts.count,
			      class_scan_is_sound(classes) ? classes->members.count : 0 };

	buffer_append(out, counts, sizeof(counts));
	buffer_append(out, outliner->starts.items, counts[0] * sizeof(uint32_t));
	buffer_append(out, classes->members.items, counts[1] * sizeof(struct class_member));
	buffer_append(out, classes->names.items, counts[1] ? classes->names.count : 0);
	vector_free(&outliner->starts);
	class_scan_deinit(classes);
}

/* Names are those of each language's backtraces: "lists:map/2", and Elixir's "Enum.map/2". */
#include <stdio.h>

#include "daemon/host/runtimes/function.h"

#define SCHEDULER_NAME "[scheduler]"
#define ELIXIR_PREFIX "Elixir."

#define MAX_CHARACTER 0x10ffff

static void atom_append(struct buffer *out, struct cursor atom)
{
	if (cursor_left(&atom))
		buffer_append(out, atom.position,
			      strnlen((const char *)atom.position, cursor_left(&atom)));
}

/* As UTF-8. */
static void character_append(struct buffer *out, uint64_t character)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more;

	if (!character || character > MAX_CHARACTER)
		character = '?';
	more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	vector_push(out, leads[more] | character >> (6 * more));
	while (more--)
		vector_push(out, 0x80 | (character >> (6 * more) & 0x3f));
}

void erlang_describe(const struct function_parts *parts, struct function_text *text)
{
	struct cursor module = parts->bytes[PART_OWNER], file = parts->bytes[PART_FILE];
	size_t prefix = strlen(ELIXIR_PREFIX);
	bool is_elixir = cursor_left(&module) > prefix &&
			 memcmp(module.position, ELIXIR_PREFIX, prefix) == 0;
	char arity[8];

	if (module.failed) {
		buffer_append(&text->name, SCHEDULER_NAME, strlen(SCHEDULER_NAME));
		return;
	}
	atom_append(&text->name, is_elixir ? cursor_at(module, prefix) : module);
	vector_push(&text->name, is_elixir ? '.' : ':');
	atom_append(&text->name, parts->bytes[PART_NAME]);
	buffer_append(&text->name, arity,
		      snprintf(arity, sizeof(arity), "/%u", (uint8_t)parts->details[PART_NAME]));
	while (cursor_left(&file) >= sizeof(uint64_t))
		character_append(&text->file, cursor_u64(&file));
}

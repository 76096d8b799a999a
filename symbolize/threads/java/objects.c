#include "symbolize/threads/java/objects.h"

#include "bpf/runtimes/java/colour.h"

/* From this version, threads and monitors lead to their objects through handles. */
#define FIRST_WITH_HANDLES 16

/* From this version, the bytes of an array follow its length without padding. */
#define FIRST_WITHOUT_PADDING 23

#define MARK_SIZE 8
#define COMPACT_CLASS_SHIFT 42
#define MAX_CLASS_DEPTH 64

static uint64_t variable_read(struct target *target, uint32_t variable, size_t size)
{
	return variable ? target_number(target, target->base + variable, size) : 0;
}

static uint32_t header_size(struct target *target)
{
	const struct java_thread_layout *layout = java_layout_of(target);

	if (variable_read(target, layout->has_compact_headers, 1))
		return MARK_SIZE;
	return MARK_SIZE + (variable_read(target, layout->has_narrow_classes, 1) ? 4 : 8);
}

static bool has_narrow_references(struct target *target)
{
	return variable_read(target, java_layout_of(target)->has_narrow_references, 1);
}

uint64_t java_root(struct target *target, uint64_t address)
{
	if (target->runtime->version >= RUNTIME_VERSION(FIRST_WITH_HANDLES, 0))
		address = target_pointer(target, address);
	return java_uncolour(target_pointer(target, address));
}

uint32_t java_field_offset(struct target *target, uint32_t variable)
{
	return variable_read(target, variable, 4);
}

uint32_t java_first_field_offset(struct target *target)
{
	return ROUND_UP(header_size(target), has_narrow_references(target) ? 4 : 8);
}

uint64_t java_field(struct target *target, uint64_t object, uint32_t offset)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	uint64_t narrow;

	if (!object || !offset)
		return 0;
	if (!has_narrow_references(target))
		return java_uncolour(target_pointer(target, object + offset));
	narrow = target_number(target, object + offset, 4);
	return narrow ? variable_read(target, layout->heap_base, 8) +
				(narrow << variable_read(target, layout->heap_shift, 4) % 32) :
			0;
}

static uint64_t class_of(struct target *target, uint64_t object)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	uint32_t size = header_size(target);
	uint64_t narrow = size == MARK_SIZE ?
				  target_pointer(target, object) >> COMPACT_CLASS_SHIFT :
				  target_number(target, object + MARK_SIZE, 4);

	if (!layout->has_narrow_classes)
		return 0;
	if (size == 2 * MARK_SIZE)
		return target_pointer(target, object + MARK_SIZE);
	return narrow ? variable_read(target, layout->class_base, 8) +
				(narrow << variable_read(target, layout->class_shift, 4) % 32) :
			0;
}

/* Returns the address of the name's bytes. */
static uint64_t class_name(struct target *target, uint64_t class, size_t *size)
{
	const struct java_layout *layout = &target->runtime->java;
	uint64_t symbol = target_pointer(target, class + layout->class_name);

	*size = target_number(target, symbol + layout->symbol_length, 2);
	return symbol + layout->symbol_text;
}

bool java_is_instance(struct target *target, uint64_t object, const char *name)
{
	uint64_t class = class_of(target, object);

	for (size_t depth = 0, size; class && depth < MAX_CLASS_DEPTH; depth++) {
		uint64_t text = class_name(target, class, &size);

		if (size == strlen(name) && target_has_text(target, text, name, size))
			return true;
		class = target_pointer(target, class + java_layout_of(target)->class_super);
	}
	return false;
}

void java_append_class_name(struct target *target, uint64_t object, struct buffer *out)
{
	char name[MAX_THREAD_TEXT / 2 + 1] = {};
	size_t size;
	uint64_t text = class_name(target, class_of(target, object), &size);

	if (!java_is_instance(target, object, "java/lang/Object"))
		return;
	target_copy(target, name, MIN(size, sizeof(name) - 1), text);
	for (char *slash = name; (slash = strchr(slash, '/'));)
		*slash = '.';
	buffer_append_string(out, name);
}

/* Java 8 has an array of chars. Later versions have bytes, and a coder that is 1 for UTF-16. */
void java_append_string(struct target *target, uint64_t string, struct buffer *out)
{
	const struct java_thread_layout *layout = java_layout_of(target);
	uint64_t array = java_field(target, string, java_field_offset(target, layout->value_field));
	uint32_t coder = java_field_offset(target, layout->coder_field), start;
	uint64_t length = target_number(target, array + header_size(target), 4);
	size_t width = !coder || target_number(target, string + coder, 1) ? 2 : 1;

	if (!java_is_instance(target, string, "java/lang/String") ||
	    !java_is_instance(target, array, coder ? "[B" : "[C"))
		return;
	start = header_size(target) + 4;
	if (target->runtime->version < RUNTIME_VERSION(FIRST_WITHOUT_PADDING, 0))
		start = ROUND_UP(start, 8);
	target_append_text(target, array + start, coder ? length / width : length, width, out);
}

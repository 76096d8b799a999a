#include "symbolize/threads/python/objects.h"

/* A dictionary keeps the entries of deleted items until it is next resized. */
#define MAX_ENTRIES (4UL * MAX_TARGET_THREADS)

#define TYPE_INLINE_VALUES (1 << 2)
#define TYPE_MANAGED_DICT (1 << 4)

/* In bytes before an object that has a managed dictionary. */
#define MANAGED_DICT 24
#define MANAGED_DICT_FREE_THREADED 8
#define MANAGED_VALUES_3_11 32

#define DIGIT_BITS 30
#define MAX_DIGITS 3

struct string {
	uint64_t text;
	uint64_t length;
	size_t width;
};

static bool is_since(const struct target *target, uint32_t minor)
{
	return target->runtime->version >= RUNTIME_VERSION(3, minor);
}

static uint64_t type_of(struct target *target, uint64_t object)
{
	return target_pointer(target, object + target->runtime->python.object_type);
}

bool python_has_type(struct target *target, uint64_t object, const char *name)
{
	uint64_t field = type_of(target, object) + target->runtime->python.type_name;

	return target_has_text(target, target_pointer(target, field), name, strlen(name) + 1);
}

static uint64_t index_bytes(struct target *target, uint64_t keys)
{
	uint64_t size = target_pointer(target, keys + python_layout_of(target)->keys_size);

	if (is_since(target, 11))
		return 1UL << size % 64;
	return size * (size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4);
}

/* An entry ends with its key and its value. A hash comes first, unless all keys are strings. */
static struct python_items items_of(struct target *target, uint64_t keys, uint64_t values)
{
	const struct python_thread_layout *layout = python_layout_of(target);
	bool has_hash = !layout->keys_kind || !target_number(target, keys + layout->keys_kind, 1);
	uint64_t count = target_pointer(target, keys + layout->keys_count);

	/* An object may have been made before its class had all of today's attributes. */
	if (values && is_since(target, 13))
		count = MIN(count, target_number(target, values, 1));
	return (struct python_items){
		.entry = keys + layout->keys_indices + index_bytes(target, keys) + 8UL * has_hash,
		.entry_size = has_hash ? 24 : 16,
		.left = MIN(count, MAX_ENTRIES),
		.split_value = values ? values + layout->values_items : 0,
	};
}

struct python_items python_dict_items(struct target *target, uint64_t dict)
{
	const struct python_thread_layout *layout = python_layout_of(target);

	if (!python_has_type(target, dict, "dict"))
		return (struct python_items){};
	return items_of(target, target_pointer(target, dict + layout->dict_keys),
			target_pointer(target, dict + layout->dict_values));
}

/* The array of an object's attributes, if it has that in place of a dictionary; else 0. */
static uint64_t values_find(struct target *target, uint64_t object, uint64_t type, uint64_t flags)
{
	const struct python_thread_layout *layout = python_layout_of(target);
	uint64_t values;

	if (!is_since(target, 12))
		return target_pointer(target, object - MANAGED_VALUES_3_11);
	if (!is_since(target, 13)) {
		values = target_pointer(target, object - MANAGED_DICT);
		return values & 1 ? values + 1 : 0;
	}
	values = object + target_pointer(target, type + layout->type_size);
	return flags & TYPE_INLINE_VALUES &&
			       target_number(target, values + layout->values_valid, 1) ?
		       values :
		       0;
}

struct python_items python_attributes(struct target *target, uint64_t object)
{
	const struct python_thread_layout *layout = python_layout_of(target);
	uint64_t type = type_of(target, object), values, field;
	uint64_t flags = target_pointer(target, type + layout->type_flags);

	if (is_since(target, 11) && flags & TYPE_MANAGED_DICT) {
		values = values_find(target, object, type, flags);
		if (values)
			return items_of(target, target_pointer(target, type + layout->type_keys),
					values);
		field = object -
			(layout->is_free_threaded ? MANAGED_DICT_FREE_THREADED : MANAGED_DICT);
	} else {
		field = object + target_pointer(target, type + layout->type_dict_offset);
	}
	return python_dict_items(target, target_pointer(target, field));
}

bool python_items_next(struct target *target, struct python_items *items)
{
	while (items->left) {
		items->left--;
		items->key = target_pointer(target, items->entry);
		items->value = target_pointer(target, items->split_value ?: items->entry + 8);
		items->entry += items->entry_size;
		items->split_value += items->split_value ? 8 : 0;
		if (items->key && items->value)
			return true;
	}
	return false;
}

static struct string string_read(struct target *target, uint64_t object)
{
	const struct python_layout *layout = &target->runtime->python;
	uint64_t state = target_number(target, object + layout->string_state, 4) >>
			 layout->string_kind_shift % 32;
	struct string string = { .text = object + layout->string_compact_data,
				 .length = target_pointer(target, object + layout->string_length),
				 .width = state & 7 };

	if (!python_has_type(target, object, "str") ||
	    (string.width != 1 && string.width != 2 && string.width != 4))
		return (struct string){};
	if (!(state & 8))
		string.text = target_pointer(target, string.text);
	else if (state & 16)
		string.text = object + layout->string_ascii_data;
	return string;
}

uint64_t python_items_find(struct target *target, struct python_items items, const char *key)
{
	while (python_items_next(target, &items)) {
		struct string string = string_read(target, items.key);

		if (string.width == 1 && string.length == strlen(key) &&
		    target_has_text(target, string.text, key, string.length))
			return items.value;
	}
	return 0;
}

uint64_t python_integer(struct target *target, uint64_t object)
{
	uint64_t size = object + python_layout_of(target)->header_size, value = 0;
	uint64_t digits = target_pointer(target, size) >> (is_since(target, 12) ? 3 : 0);

	if (digits > MAX_DIGITS || !python_has_type(target, object, "int"))
		return 0;
	while (digits--)
		value = value << DIGIT_BITS | target_number(target, size + 8 + 4 * digits, 4);
	return value;
}

void python_append_string(struct target *target, uint64_t string, struct buffer *out)
{
	struct string found = string_read(target, string);

	target_append_text(target, found.text, found.length, found.width, out);
}

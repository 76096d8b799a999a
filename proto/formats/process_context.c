#include "proto/formats/process_context.h"

#include "proto/formats/wire.h"

#define DEFAULT_SERVICE "unknown_service"

enum {
	CONTEXT_RESOURCE = 1,
	CONTEXT_ATTRIBUTES = 2,
	RESOURCE_ATTRIBUTES = 1,
	PAIR_KEY = 1,
	PAIR_VALUE = 2,
	VALUE_STRING = 1,
	VALUE_ARRAY = 5,
	ARRAY_VALUES = 1,
};

/* The last field with this number, or nothing. */
static struct cursor field_of(struct cursor message, uint64_t number)
{
	struct cursor found = cursor_over("", 0);

	for (struct wire_field field; wire_next(&message, &field);)
		if (field.number == number && field.type == WIRE_BYTES)
			found = field.bytes;
	return found;
}

static bool is_text(struct cursor bytes, const char *text)
{
	return cursor_left(&bytes) == strlen(text) &&
	       memcmp(bytes.position, text, strlen(text)) == 0;
}

static void keys_list(struct cursor array, struct attribute_keys *keys)
{
	keys->count = 0;
	for (struct wire_field field;
	     keys->count < MAX_ATTRIBUTE_KEYS && wire_next(&array, &field);)
		if (field.number == ARRAY_VALUES)
			vector_push(keys, field_of(field.bytes, VALUE_STRING));
}

bool process_context_read(struct cursor message, struct attribute_keys *keys)
{
	bool is_known = false;

	for (struct wire_field field; wire_next(&message, &field);) {
		struct cursor key = field_of(field.bytes, PAIR_KEY);
		struct cursor value = field_of(field.bytes, PAIR_VALUE);

		if (field.number != CONTEXT_ATTRIBUTES)
			continue;
		if (is_text(key, "threadlocal.attribute_key_map"))
			keys_list(field_of(value, VALUE_ARRAY), keys);
		if (is_text(key, "threadlocal.schema_version"))
			is_known = is_text(field_of(value, VALUE_STRING), "tls_v1") ||
				   is_text(field_of(value, VALUE_STRING), "tlsdesc_v1_dev");
	}
	return is_known && !message.failed;
}

struct cursor process_context_service(struct cursor message)
{
	struct cursor resource = field_of(message, CONTEXT_RESOURCE), name = cursor_over("", 0);
	struct cursor start;

	for (struct wire_field field; wire_next(&resource, &field);)
		if (field.number == RESOURCE_ATTRIBUTES && field.type == WIRE_BYTES &&
		    is_text(field_of(field.bytes, PAIR_KEY), "service.name"))
			name = field_of(field_of(field.bytes, PAIR_VALUE), VALUE_STRING);
	start = cursor_over(name.position, MIN(cursor_left(&name), strlen(DEFAULT_SERVICE)));
	if (resource.failed || name.failed || cursor_left(&name) > MAX_PUBLISHED_NAME ||
	    memchr(name.position, 0, cursor_left(&name)) || is_text(start, DEFAULT_SERVICE))
		return cursor_over("", 0);
	return name;
}

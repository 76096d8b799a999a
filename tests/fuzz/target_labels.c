/* What a program says of its threads, and the message that names their attributes. */
#include "base/alloc.h"
#include "daemon/labels/thread_labels.h"
#include "proto/formats/process_context.h"
#include "tests/fuzz/target.h"

static const char *name_find(const void *context, size_t index)
{
	const struct string_vector *names = context;

	return index < names->count ? names->items[index] : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	_cleanup_(thread_labels_deinit) struct thread_labels labels = {};
	_cleanup_(vector_freep) struct attribute_keys keys = {};
	_cleanup_(vector_freep) struct buffer found = {};
	const char *names[] = { "a", "pid", "team", "", "service.name" };
	const struct string_vector all = { names, ARRAY_SIZE(names), 0 },
				   reserved = { names + 2, 1, 0 };
	struct cursor service;

	process_context_read(cursor_over(data, size), &keys);
	REQUIRE(keys.count <= MAX_ATTRIBUTE_KEYS);
	vector_foreach(key, &keys)
		REQUIRE(cursor_left(key) <= size);

	service = process_context_service(cursor_over(data, size));
	REQUIRE(cursor_left(&service) <= MAX_PUBLISHED_NAME &&
		!memchr(service.position, 0, cursor_left(&service)));

	buffer_append(&found, data, size);
	REQUIRE(thread_labels_keys_needed(&found) <= MAX_ATTRIBUTE_KEYS);
	thread_labels_make(&found, (struct attribute_names){ name_find, &all }, &reserved, &labels);
	REQUIRE(labels.labels.count <= MAX_CONTEXT_LABELS + 2);
	vector_foreach(label, &labels.labels) {
		REQUIRE(*label->key && *label->value && !label_is_per_thread(label->key));
		REQUIRE(strlen(label->value) <= MAX_CONTEXT_VALUE + strlen("..."));
		REQUIRE(!label_names_match(label->key, SERVICE_KEY) &&
			!label_names_match(label->key, "team"));
	}
	return 0;
}

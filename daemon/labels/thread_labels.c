#include "daemon/labels/thread_labels.h"

#include <stddef.h>

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/text.h"
#include "proto/profile/profile.h"

#define CUT_MARK "..."

static const char *const own_keys[] = {
	"pid",		"tid",	  "comm",	    "thread_name",   THREAD_STATE_KEY, SERVICE_KEY,
	"host",		"mode",	  "unit",	    "pod",	     "namespace",      "container",
	"container_id", "compat", PROFILE_TIME_KEY, "container_uid",
};

struct builder {
	struct thread_labels *result;
	const struct string_vector *reserved;
};

static bool is_reserved(const struct builder *builder, const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(own_keys); i++)
		if (label_names_match(key, own_keys[i]))
			return true;
	vector_foreach(reserved, builder->reserved)
		if (label_names_match(key, *reserved))
			return true;
	return text_after(key, "pprof::") || text_after(key, "__");
}

/* @size may be more than @room, which is all that can be read. */
static char *text_make(struct thread_labels *result, const void *bytes, size_t size, size_t room)
{
	char *text = xasprintf("%.*s%s", (int)MIN(size, room), (const char *)bytes,
			       size > room ? CUT_MARK : "");

	result->is_cut |= size > room;
	vector_push(&result->owned, text);
	return text;
}

/* A later value replaces an earlier one. */
static void label_put(struct builder *builder, const char *key, const char *value, size_t limit)
{
	struct thread_labels *result = builder->result;

	if (!*key)
		return;
	if (is_reserved(builder, key)) {
		vector_push(&result->owned, xasprintf(RESERVED_PREFIX "%s", key));
		key = *vector_last(&result->owned);
	}
	if (result->labels.count < limit || label_vector_find(&result->labels, key))
		label_vector_set(&result->labels, key, *value ? value : NULL);
	else
		result->is_cut = true;
}

static int label_compare(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->key, ((const struct label *)b)->key);
}

static void id_put(struct builder *builder, const char *key, const uint8_t *bytes, size_t size)
{
	struct buffer text = {};
	uint8_t any = 0;

	for (size_t i = 0; i < size; i++) {
		buffer_printf(&text, "%02x", bytes[i]);
		any |= bytes[i];
	}
	vector_push(&builder->result->owned, buffer_string(&text));
	if (any)
		label_put(builder, key, buffer_string(&text), SIZE_MAX);
}

/*
 * What follows the head of a struct found_labels. The cursor has failed if that is of the other
 * kind.
 */
static struct cursor body_of(const struct buffer *found, bool is_context)
{
	struct cursor bytes = cursor_over(found->items, found->count);
	uint64_t kind = cursor_uint(&bytes, 2);

	cursor_bytes(&bytes, offsetof(struct found_labels, context) - 2);
	if ((kind == LABELS_OPENTELEMETRY) != is_context)
		cursor_fail(&bytes);
	return bytes;
}

static bool attribute_next(struct cursor *attributes, uint8_t *index, struct cursor *value)
{
	*index = cursor_u8(attributes);
	*value = cursor_slice(attributes, cursor_u8(attributes));
	return !attributes->failed;
}

size_t thread_labels_keys_needed(const struct buffer *found)
{
	struct cursor attributes = body_of(found, true), value;
	size_t needed = 0;
	uint8_t index;

	cursor_bytes(&attributes, offsetof(struct thread_context, attributes));
	while (attribute_next(&attributes, &index, &value))
		needed = MAX(needed, index + 1UL);
	return needed;
}

static void context_put(struct builder *builder, struct cursor body, struct attribute_names names)
{
	const uint8_t *head = cursor_bytes(&body, offsetof(struct thread_context, attributes));
	struct cursor value;
	uint8_t index;

	while (attribute_next(&body, &index, &value)) {
		const char *name = names.find(names.context, index), *key;

		if (!name)
			continue;
		key = text_make(builder->result, name, strlen(name), MAX_CONTEXT_KEY);
		label_put(builder, key,
			  text_make(builder->result, value.position, cursor_left(&value),
				    MAX_CONTEXT_VALUE),
			  MAX_CONTEXT_LABELS);
	}
	if (!head)
		return;
	id_put(builder, TRACE_KEY, head + offsetof(struct thread_context, trace_id), 16);
	id_put(builder, SPAN_KEY, head + offsetof(struct thread_context, span_id), 8);
}

static void go_put(struct builder *builder, struct cursor body)
{
	for (const struct go_label *label;
	     (label = (const void *)cursor_bytes(&body, sizeof(*label)));) {
		const char *key =
			text_make(builder->result, label->key, label->key_size, MAX_CONTEXT_KEY);

		label_put(builder, key,
			  text_make(builder->result, label->value, label->value_size,
				    MAX_CONTEXT_VALUE),
			  MAX_CONTEXT_LABELS);
	}
}

void thread_labels_make(const struct buffer *found, struct attribute_names names,
			const struct string_vector *reserved, struct thread_labels *ret)
{
	struct cursor head = cursor_at(cursor_over(found->items, found->count),
				       offsetof(struct found_labels, is_cut));
	struct builder builder = { ret, reserved };

	ret->is_cut = cursor_uint(&head, 2);
	context_put(&builder, body_of(found, true), names);
	go_put(&builder, body_of(found, false));
	/* Go may give the same labels in any order. */
	vector_sort(&ret->labels, label_compare);
}

void thread_labels_deinit(struct thread_labels *labels)
{
	vector_foreach(text, &labels->owned)
		free(*text);
	vector_free(&labels->owned);
	vector_free(&labels->labels);
}

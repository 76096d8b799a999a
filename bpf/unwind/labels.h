/*
 * Reads the labels that a program has given a thread. It compiles both for BPF and for the host.
 * The file that includes it defines what bpf/programs/target.bpf.h does, and:
 *
 *   struct found_labels *labels_of(walk_handle handle);
 */
#pragma once

#include <stddef.h>

#include "bpf/abi/abi.h"
#include "bpf/unwind/go.h"
#include "bpf/unwind/tls.h"

#define GO_STRING_SIZE 16UL

/* A map of strings to strings, up to Go 1.23. Lower hashes mark an empty or a moved entry. */
#define GO_BUCKET_ENTRIES 8
#define GO_BUCKET_SIZE (GO_BUCKET_ENTRIES * (1 + 2 * GO_STRING_SIZE) + 8)
#define GO_LOWEST_HASH 5
#define MAX_GO_BUCKETS 8
#define MAX_GO_CHAIN 3

struct go_span {
	uint64_t address;
	uint64_t length;
};

struct go_map {
	uint64_t count;
	uint8_t flags;
	uint8_t bucket_bits;
	uint64_t buckets;
	uint64_t old_buckets; /* half as many, while it grows */
};

/* The variable's value, or 0 if this thread has none. */
INLINE uint64_t tls_value(const struct label_source *source, uint64_t thread_pointer)
{
	uint64_t address =
		tls_address(source->access, source->place, source->is_musl, thread_pointer);

	return address ? target_word(address) : 0;
}

INLINE uint64_t context_read(struct found_labels *found, uint64_t address)
{
	const uint64_t head = offsetof(struct thread_context, attributes);
	struct thread_context *context = &found->context;
	uint64_t size;

	if (!address || !target_read(context, head, address) || context->is_valid != 1)
		return 0;
	size = context->attributes_size;
	OPAQUE(size);
	found->is_cut = size > MAX_CONTEXT_ATTRIBUTES;
	if (size > MAX_CONTEXT_ATTRIBUTES ||
	    !target_read(context->attributes, size, address + head))
		size = 0;
	context->attributes_size = size;
	return head + size;
}

INLINE bool go_text_read(char *to, uint8_t *size, uint64_t room, uint64_t address)
{
	struct go_span text = {};
	uint64_t length;

	if (!target_read(&text, sizeof(text), address))
		return false;
	*size = text.length > room ? room + 1 : text.length;
	length = text.length;
	OPAQUE(length);
	if (length > room)
		length = room;
	return !length || target_read(to, length, text.address);
}

WALKER int go_label_add(walk_handle handle, uint64_t key, uint64_t value)
{
	struct found_labels *found = labels_of(handle);
	uint64_t count = found ? found->count : MAX_CONTEXT_LABELS;
	struct go_label *label;

	OPAQUE(count);
	if (!found || count >= MAX_CONTEXT_LABELS)
		return 0;
	label = &found->go[count];
	if (go_text_read(label->key, &label->key_size, MAX_CONTEXT_KEY, key) &&
	    go_text_read(label->value, &label->value_size, MAX_CONTEXT_VALUE, value))
		found->count = count + 1;
	return 0;
}

WALKER int go_bucket_add(walk_handle handle, uint64_t bucket)
{
	uint64_t hashes = target_word(bucket), keys = bucket + GO_BUCKET_ENTRIES;

	for (uint64_t i = 0; i < GO_BUCKET_ENTRIES; i++)
		if ((hashes >> 8 * i & 0xff) >= GO_LOWEST_HASH)
			go_label_add(handle, keys + i * GO_STRING_SIZE,
				     keys + (GO_BUCKET_ENTRIES + i) * GO_STRING_SIZE);
	return 0;
}

WALKER int go_buckets_add(walk_handle handle, uint64_t buckets, uint64_t count)
{
	for (uint64_t i = 0; i < MAX_GO_BUCKETS && i < count && buckets; i++) {
		uint64_t bucket = buckets + i * GO_BUCKET_SIZE;

		for (uint32_t j = 0; j < MAX_GO_CHAIN && bucket; j++) {
			go_bucket_add(handle, bucket);
			bucket = target_word(bucket + GO_BUCKET_SIZE - 8);
		}
	}
	return 0;
}

/* This and go_list_add() return whether some labels did not fit. */
WALKER int go_map_add(walk_handle handle, uint64_t labels)
{
	struct go_map map = {};

	if (!target_read(&map, sizeof(map), target_word(labels)))
		return false;
	go_buckets_add(handle, map.buckets, 1UL << map.bucket_bits % 64);
	go_buckets_add(handle, map.old_buckets, (1UL << map.bucket_bits % 64) / 2);
	return map.count > MAX_CONTEXT_LABELS;
}

WALKER int go_list_add(walk_handle handle, uint64_t labels)
{
	struct go_span list = {};

	target_read(&list, sizeof(list), labels);
	for (uint64_t i = 0; i < MAX_CONTEXT_LABELS && i < list.length; i++)
		go_label_add(handle, list.address + 2 * i * GO_STRING_SIZE,
			     list.address + (2 * i + 1) * GO_STRING_SIZE);
	return list.length > MAX_CONTEXT_LABELS;
}

/* As in Go's own profiles, work on the system stack has the labels of its goroutine. */
INLINE uint64_t go_labels_read(walk_handle handle, struct found_labels *found,
			       const struct label_source *source, uint64_t thread)
{
	uint64_t goroutine = thread ? target_word(thread + source->go_current) : 0, labels;

	if (!goroutine || target_word(goroutine + GO_THREAD) != thread)
		return 0;
	labels = target_word(goroutine + source->go_labels);
	if (!labels)
		return 0;
	found->is_cut = source->kind == LABELS_GO_MAP ? go_map_add(handle, labels) :
							go_list_add(handle, labels);
	return found->count * sizeof(struct go_label);
}

/* Returns how many bytes of @found are set, or 0. @g is the register in which Go keeps its g. */
INLINE uint64_t labels_read(walk_handle handle, struct found_labels *found,
			    const struct label_source *source, uint64_t thread_pointer, uint64_t g)
{
	uint64_t value = tls_value(source, thread_pointer), size;

	found->kind = source->kind;
	found->count = 0;
	if (source->kind == LABELS_OPENTELEMETRY)
		size = context_read(found, value);
	else
		size = go_labels_read(handle, found, source, go_thread(value) ?: go_thread(g));
	return size ? offsetof(struct found_labels, context) + size : 0;
}

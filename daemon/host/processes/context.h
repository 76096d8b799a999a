/* OpenTelemetry's context of a process, which names the attributes of its threads' contexts. */
#pragma once

#include "base/backoff.h"
#include "base/vector.h"
#include "proto/formats/process_context.h"

struct process_context {
	uint64_t address; /* or 0 */
	bool is_being_read;
	bool was_read_early;
	bool has_failed;	/* its last read, through no fault of the process */
	uint64_t search_at;	/* for the library with the variable, or NEVER */
	struct backoff backoff; /* after reads that brought no new key */
	struct buffer keys;	/* each ends with a zero byte */
	struct u32_vector key_starts;
};

/* Each of these three keeps *@memory up to date. */
struct process_context *context_create(size_t *memory);
void context_destroy(struct process_context *context, size_t *memory);
void context_set_keys(struct process_context *context, const struct attribute_keys *keys,
		      size_t *memory);

/* NULL if there is none. @context may be NULL. */
const char *context_key(const struct process_context *context, size_t index);

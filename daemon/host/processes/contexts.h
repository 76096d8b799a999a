/*
 * OpenTelemetry's context of a process. It names the attributes of its threads' contexts, and shows
 * that it is worth reading all of its libraries for the variable that points to those.
 */
#pragma once

#include "daemon/host/processes/processes.h"

struct process_context {
	uint64_t address; /* or 0 */
	bool is_being_read;
	bool has_failed;	/* its last read, through no fault of the process */
	uint64_t search_at;	/* for the library with the variable, or NEVER */
	struct backoff backoff; /* after reads that brought no new key */
	struct buffer keys;	/* each ends with a zero byte */
	struct u32_vector key_starts;
};

void context_destroy(struct processes *processes, struct process_context *context);

/* Call it for each sample. It looks for a context, ever more rarely. */
void context_look(struct processes *processes, struct process *process,
		  const struct sample_record *record);

/* For a process whose samples will have attributes. It may be gone by the time they are drained. */
void context_read_early(struct processes *processes, struct process *process);

/* Returns whether it has @count keys, or cannot get them for @record. If not, a job is at it. */
bool context_need_keys(struct processes *processes, struct process *process,
		       const struct sample_record *record, size_t count);

/* NULL if there is none. @context may be NULL. */
const char *context_key(const struct process_context *context, size_t index);

/* Where the threads of a process with these spans have their labels, as far as files are known. */
struct label_source spans_label_source(const struct span_vector *spans);

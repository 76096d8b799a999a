/*
 * Looks for OpenTelemetry's context in sampled processes. A process that has one is worth reading
 * all of its libraries for the variable that points to its threads' contexts.
 */
#pragma once

#include "daemon/host/processes/processes.h"

/* Call it for each sample. It looks for a context, ever more rarely. */
void context_search(struct processes *processes, struct process *process,
		    const struct sample_record *record);

/* For a process whose samples will have attributes. It may be gone by the time they are drained. */
void context_read_early(struct processes *processes, struct process *process);

/* Returns whether it has @count keys, or cannot get them for @record. If not, a job is at it. */
bool context_need_keys(struct processes *processes, struct process *process,
		       const struct sample_record *record, size_t count);

/* Where the threads of a process with these spans have their labels, as far as files are known. */
struct label_source spans_label_source(const struct span_vector *spans);

/*
 * Looks for OpenTelemetry's context in sampled processes. It has the name of their service. If it
 * tells of threads' contexts, all libraries are worth reading for the variable that points to
 * those.
 */
#pragma once

#include "daemon/host/processes/processes.h"

/* Call it for each sample. It looks for a context, ever more rarely. */
void context_search(struct processes *processes, struct process *process,
		    const struct sample_record *record);

/*
 * Looks for the service.name that the process publishes, if that is due. Returns false while the
 * sample should wait for it. Unless @is_urgent, a program that has never had a context is spared
 * the first looks.
 */
bool context_need_name(struct processes *processes, struct process *process,
		       const struct sample_record *record, bool is_urgent);

/* For a process whose samples will have attributes. It may be gone by the time they are drained. */
void context_read_early(struct processes *processes, struct process *process);

/* Returns whether it has @count keys, or cannot get them for @record. If not, a job is at it. */
bool context_need_keys(struct processes *processes, struct process *process,
		       const struct sample_record *record, size_t count);

/* Where the threads of a process with these spans have their labels, as far as files are known. */
struct label_source spans_label_source(const struct span_vector *spans);

/* Tells the kernel side a process's mappings, so that it can walk that process's stacks alone. */
#pragma once

#include "daemon/host/processes/processes.h"

/* Has the process published at the next processes_publish(). */
void process_queue(struct processes *processes, struct process *process);

void processes_publish(struct processes *processes);

/* The runtime that is walked in a process with these spans. Of several, it is the lowest. */
struct attachment spans_attach(struct runtimes *runtimes, const struct span_vector *spans);

/* Has the kernel side drop samples like @record. */
void process_ignore(struct processes *processes, struct process *process,
		    const struct sample_record *record, enum ignored why);

void process_unpublish(struct processes *processes, struct process *process);

/* Unpublishes it if it is idle, or if what failed in its mappings is due for another try. */
void process_expire_publication(struct processes *processes, struct process *process, uint64_t now);

/* Whether the kernel side has a region for any address in the range. */
bool process_has_published(const struct processes *processes, const struct process *process,
			   uint64_t start, uint64_t end);

/* For struct files. @context is the struct processes. */
void processes_unpublish_evicted(void *context);

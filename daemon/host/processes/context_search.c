#include "daemon/host/processes/context_search.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "daemon/host/files/tables.h"
#include "daemon/host/processes/publication.h"
#include "daemon/host/processes/scans.h"
#include "daemon/inspect/proc.h"

/*
 * A search reads /proc/PID/maps, so the first comes after 8 samples, and each next after 16 times
 * as many.
 */
#define FIRST_SEARCH 8
#define SEARCH_FACTOR 16

/* After this many searches in vain, processes with the same files skip their first search. */
#define MAX_SEARCHES_IN_VAIN 4

/*
 * The age of a process at the first look for its name. Younger ones are mostly short commands, and
 * their samples wait. The second age is for a program in which searches have been in vain.
 */
#define FIRST_LOOK_AGE (100 * MILLISECOND)
#define HOPELESS_LOOK_AGE (2 * SECOND)

struct context_job {
	struct job job;
	struct processes *processes;
	struct origin *origin;
	uint32_t pid;
	uint32_t tid;
	uint64_t address;
	int result;
	struct buffer payload;
};

/* Whether the read failed for a cause of lsprofd's own, and so says nothing of the process. */
static bool read_has_failed(int result)
{
	return result == -ETIMEDOUT || result == -EPIPE || result == -ECONNRESET ||
	       result == -ENOMEM || result == -EAGAIN || result == -EMFILE || result == -ENFILE;
}

static void context_update(const struct context_job *job, struct process_context *context)
{
	_cleanup_(vector_freep) struct attribute_keys keys = {};
	bool has_threads =
		!job->result &&
		process_context_read(cursor_over(job->payload.items, job->payload.count), &keys);

	context->is_being_read = false;
	context->address = job->address;
	context->has_failed = read_has_failed(job->result);
	if (keys.count > context->key_starts.count)
		context->backoff = (struct backoff){ .retry_at = clock_now() };
	else
		scans_back_off(&context->backoff, clock_now(), job->result);
	if (!has_threads)
		return;
	context->search_at = 0;
	job->processes->searched_at = clock_now();
	context_set_keys(context, &keys, &job->processes->mappings->memory);
}

/* The first name stays, so that a process is one service. */
static void name_update(const struct context_job *job, struct process *process)
{
	struct cursor name;

	if (process->published)
		return;
	name = process_context_service(cursor_over(job->payload.items, job->payload.count));
	if (!job->result && cursor_left(&name))
		process->published = published_name_create(name);
	else if (process->context->has_failed)
		process->next_look_at = process->context->backoff.retry_at;
}

static struct search_record *search_record_of(struct processes *processes,
					      const struct process *process)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	struct search_record *record;
	uint64_t files = 0;

	space_list(process->space, &spans);
	vector_foreach(span, &spans)
		if (span->mapping->source)
			files += hash_bytes(&span->mapping->source->key, sizeof(struct source_key));
	record = &processes->searches[files % SEARCH_RECORDS];
	if (record->files != files)
		*record = (struct search_record){ .files = files };
	return record;
}

static bool search_is_hopeless(struct processes *processes, const struct process *process)
{
	const struct search_record *record = search_record_of(processes, process);

	return record->in_vain == MAX_SEARCHES_IN_VAIN && !record->has_found;
}

static void read_run(struct job *base)
{
	struct context_job *job = (struct context_job *)base;

	job->result = opener_read_context(&job->processes->inspector->peek.opener, job->tid,
					  &job->address, &job->payload);
}

static void read_finish(struct job *base)
{
	struct context_job *job = (struct context_job *)base;
	struct process *process = processes_find(job->processes, job->pid);

	if (process && process->space->origin == job->origin && process->context) {
		struct search_record *record = search_record_of(job->processes, process);

		context_update(job, process->context);
		name_update(job, process);
		record->in_vain += job->result == -ENOENT && !process->exited &&
				   record->in_vain < MAX_SEARCHES_IN_VAIN;
		record->has_found |= process->context->search_at != NEVER || process->published;
	}
	origin_unref(job->processes->mappings, job->origin);
	vector_free(&job->payload);
	free(job);
}

static void read_start(struct processes *processes, struct process *process, uint32_t tid)
{
	struct context_job *job;

	process->context = process->context ?: context_create(&processes->mappings->memory);
	if (process->context->is_being_read)
		return;
	process->context->is_being_read = true;
	job = NEW(struct context_job);
	*job = (struct context_job){ { NULL, read_run, read_finish },
				     processes,
				     process->space->origin,
				     process->pid,
				     tid,
				     .address = process->context->address };
	job->origin->references++;
	processes->counters->context_reads++;
	worker_submit(processes->inspector->peek.worker, &job->job);
}

/*
 * The library with the variable may be on no stack, so all are read. Returns when to go on: 0 while
 * one is being read, the time of a retry after one has failed, or NEVER.
 */
static uint64_t libraries_read(struct processes *processes, struct process *process,
			       const struct sample_record *record)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	uint64_t next = NEVER;

	if (process->publication && process->publication->entry.labels.kind)
		return NEVER;
	space_list(process->space, &spans);
	if (spans_label_source(&spans).kind) {
		process_queue(processes, process);
		return NEVER;
	}
	vector_foreach(span, &spans) {
		struct mapping_route route = { .root.tid = record->tid,
					       .start = span->start,
					       .end = span->end,
					       .time = record->header.time,
					       .pid = record->pid };
		const struct mapping *mapping = span->mapping;
		struct page_region region;

		if (!mapping_prepare(processes->tables, span->mapping, &route))
			next = 0;
		else if (!mapping->file || !mapping->file->facts.format)
			next = MIN(next, mapping_region(mapping, &region));
	}
	if (next && spans_label_source(&spans).kind)
		process_queue(processes, process);
	return next;
}

void context_search(struct processes *processes, struct process *process,
		    const struct sample_record *record)
{
	struct process_context *context = process->context;

	if (context && record->header.time >= context->search_at &&
	    process->space->origin->is_known) {
		context->search_at = libraries_read(processes, process, record);
		processes->searched_at = clock_now();
	}
	process->samples++;
	if (process->publication && process->publication->entry.labels.kind)
		return;
	if (context && context->has_failed) {
		if (record->header.time > context->backoff.retry_at)
			read_start(processes, process, record->tid);
		return;
	}
	if (process->samples < (process->next_search ?: FIRST_SEARCH))
		return;
	process->next_search = process->samples * SEARCH_FACTOR;
	if (process->samples > FIRST_SEARCH || !search_is_hopeless(processes, process))
		read_start(processes, process, record->tid);
}

void context_read_early(struct processes *processes, struct process *process)
{
	if (process->context && (process->context->was_read_early || process->context->address))
		return;
	read_start(processes, process, process->pid);
	process->context->was_read_early = true;
}

bool context_need_name(struct processes *processes, struct process *process,
		       const struct sample_record *record, bool is_urgent)
{
	uint64_t now, started = process_start_time(process);

	if (process->published || record->flags & SAMPLE_IN_EXEC)
		return true;
	if (process->context && process->context->is_being_read)
		return false;
	now = clock_now();
	if (now < process->next_look_at || pid_is_free(process->pid))
		return true;
	if (!process->next_look_at && now < started + FIRST_LOOK_AGE)
		return process->exited;
	if (!process->next_look_at && !is_urgent && now < started + HOPELESS_LOOK_AGE &&
	    search_is_hopeless(processes, process)) {
		process->next_look_at = started + HOPELESS_LOOK_AGE;
		return true;
	}
	process_note_look(process, now);
	read_start(processes, process, record->tid);
	return false;
}

bool context_need_keys(struct processes *processes, struct process *process,
		       const struct sample_record *record, size_t count)
{
	const struct process_context *context = process->context;

	if (!count || (context && (count <= context->key_starts.count ||
				   record->header.time <= context->backoff.retry_at)))
		return true;
	read_start(processes, process, record->tid);
	return false;
}

struct label_source spans_label_source(const struct span_vector *spans)
{
	vector_foreach(span, spans) {
		const struct file *file = span->mapping->file;
		const struct code_segment *segment;
		struct label_source source;

		if (!file || !file->facts.labels.kind)
			continue;
		source = file->facts.labels;
		segment = file_facts_segment(&file->facts, span->start - span->mapping->bias);
		/* A mapping begins on a page, and a segment need not. */
		segment = segment ?: file->facts.segments;
		if (source.access > TLS_FIXED)
			source.place += mapping_base(span->mapping, segment);
		return source;
	}
	return (struct label_source){};
}

#include "daemon/kinds/wall/peek.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/cursor.h"
#include "base/hash.h"
#include "daemon/host/processes/context_search.h"
#include "daemon/host/processes/publish.h"
#include "daemon/kinds/wall/peek_records.h"
#include "daemon/kinds/wall/sleepers.h"
#include "daemon/samples/stack_copy.h"

/* After a read has timed out, the process's other threads are not read for this long. */
#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)

struct peek {
	struct host *host;
	struct origin *origin;
	struct peek_request request;
	struct attachment attachment;
	bool is_running; /* or queued */
	bool is_abandoned;
	bool has_result;
	bool has_confirmed;
	bool lacks_runtime; /* the request cannot walk a runtime that a later one may */
	int result;	    /* an error ends the peek */
	struct buffer records;
};

/* The peeks of one process that one job reads. */
struct peek_batch {
	struct job job;
	struct peeks *peeks; /* NULL once those are gone; all members are then abandoned */
	size_t count;
	struct peek *members[PEEKER_MAX_BATCH];
	struct peek_request requests[PEEKER_MAX_BATCH];
	struct buffer answer;
	int result;
};

static void peek_free(struct peek *peek)
{
	origin_unref(&peek->host->mappings, peek->origin);
	vector_free(&peek->records);
	free(peek);
}

/* A process that holds its memory's lock must not cost a timeout for each of its threads. */
static void batch_run(struct job *job)
{
	struct peek_batch *batch = (struct peek_batch *)job;
	const struct peek *first = batch->members[0];
	struct backoff *backoff = &first->origin->peeks;

	batch->result = backoff_allows(backoff, clock_now()) ?
				opener_peek(&first->host->inspector.peek.opener, batch->requests,
					    &batch->answer) :
				-EBUSY;
	if (batch->result == -ETIMEDOUT)
		backoff_fail(backoff, clock_now(), FIRST_PAUSE, LONGEST_PAUSE);
	else if (!batch->result)
		*backoff = (struct backoff){};
}

static void batch_start(struct peeks *peeks);

/* An error may be the first thread's alone. The threads that got no answer are queued again. */
static void batch_finish(struct job *job)
{
	_cleanup_(freep) struct peek_batch *batch = (struct peek_batch *)job;
	struct cursor answer = cursor_over(batch->answer.items, batch->answer.count);

	for (size_t i = 0; i < batch->count; i++) {
		struct peek *peek = batch->members[i];
		uint64_t size = cursor_u64(&answer);
		const uint8_t *records = batch->result ? NULL : cursor_bytes(&answer, size);

		if (peek->is_abandoned) {
			peek_free(peek);
		} else if (records || !i) {
			if (records)
				buffer_append(&peek->records, records, size);
			peek->result = records ? 0 : batch->result ?: -EPROTO;
			peek->is_running = false;
			peek->has_result = true;
		} else {
			vector_push(&batch->peeks->queue, peek);
		}
	}
	vector_free(&batch->answer);
	if (!batch->peeks)
		return;
	batch->peeks->running = NULL;
	batch_start(batch->peeks);
}

/* One exchange with the peeker costs several times what reading a thread does. */
static void batch_start(struct peeks *peeks)
{
	struct peek_batch *batch;
	size_t kept = 0;

	if (peeks->running || !peeks->queue.count)
		return;
	batch = peeks->running = NEW(struct peek_batch);
	batch->job = (struct job){ .run = batch_run, .finish = batch_finish };
	batch->peeks = peeks;
	vector_foreach(peek, &peeks->queue) {
		if (batch->count == PEEKER_MAX_BATCH ||
		    (batch->count && (*peek)->origin != batch->members[0]->origin)) {
			peeks->queue.items[kept++] = *peek;
			continue;
		}
		batch->requests[batch->count] = (*peek)->request;
		batch->members[batch->count++] = *peek;
	}
	peeks->queue.count = kept;
	batch->requests[0].batch_size = batch->count;
	worker_submit(peeks->host->inspector.peek.worker, &batch->job);
}

void peeks_deinit(struct peeks *peeks)
{
	if (peeks->running)
		peeks->running->peeks = NULL;
	vector_free(&peeks->queue);
}

/* A runtime that takes generated code is walked from the frame that the native walk leads to. */
static bool is_too_soon_or_late(const struct attachment *attachment,
				const struct pending_sample *pending)
{
	return runtime_takes_generated(&attachment->file->facts.interpreter.runtime) &&
	       (pending->stage == STAGE_MEMORY || pending->sample->record.stop == STOP_WHOLE);
}

static bool spans_suggest_runtime(const struct span_vector *spans)
{
	vector_foreach(span, spans)
		if (span->mapping->source && runtime_by_file_name(span->mapping->source->path))
			return true;
	return false;
}

/* Sets the request to what is known and has not been asked for. Returns whether there is any. */
static bool request_make(const struct peeks *peeks, const struct pending_sample *pending,
			 struct peek *peek)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	const struct sample_record *record = &pending->sample->record;
	struct peek_request *request = &peek->request;
	bool had_labels = request->labels.kind;
	const uint64_t process[] = { peeks->seed, record->pid, record->identity.start_time,
				     record->identity.exec_id };

	space_list(pending->space, &spans);
	request->runtime_number = 0;
	if (!peek->attachment.number) {
		peek->attachment = spans_attach(&peeks->host->runtimes, &spans);
		peek->lacks_runtime = peek->attachment.number ?
					      is_too_soon_or_late(&peek->attachment, pending) :
					      spans_suggest_runtime(&spans);
		if (peek->lacks_runtime)
			peek->attachment = (struct attachment){};
		request->runtime_number = peek->attachment.number;
	}
	if (request->runtime_number) {
		request->runtime = peek->attachment.file->facts.interpreter.runtime;
		request->state = pending->sample->state;
		stack_copy_load_registers(pending->sample, &request->state);
		request->runtime_base = peek->attachment.base;
		request->seed = hash_bytes(process, sizeof(process)) + request->runtime_number;
	}
	if (peeks->host->settings.reads_labels)
		request->labels = spans_label_source(&spans);
	return request->copies_stack || request->runtime_number ||
	       (request->labels.kind && !had_labels);
}

static int records_take(const struct peeks *peeks, struct pending_sample *pending,
			struct peek *peek)
{
	int err = peek_records_take(&peek->records, pending->sample, peeks->waits->maps->slots,
				    peeks->piece_taker);

	if (peek->request.runtime_number && pending->sample->interpreted_end.stop)
		pending->attachment = peek->attachment;
	pending->memory = sample_memory(pending->sample);
	return err;
}

/*
 * What was read counts only if the thread has not run meanwhile. A sample that needs another read
 * gets no weight yet: if its thread wakes first, the kernel side's sample has the runtime's frames.
 */
static void result_take(const struct peeks *peeks, struct pending_sample *pending,
			struct peek *peek)
{
	struct sample *sample = pending->sample;
	bool is_still = peek->lacks_runtime ? sleeper_is_still(peeks->waits->maps, sample) :
					      waits_confirm(peeks->waits, sample);

	peek->has_result = false;
	peek->has_confirmed |= !peek->lacks_runtime;
	if (!peek->result)
		peek->result = is_still ? records_take(peeks, pending, peek) : -ESTALE;
	if (peek->result && peek->request.copies_stack && sample->record.stop == STOP_NEED_TABLE) {
		vector_push(&sample->frames, sample->state.pc);
		sample->record.stop = STOP_UNREADABLE;
	}
	peek->request.copies_stack = false;
	vector_free(&peek->records);
}

bool peek_advance(struct peeks *peeks, struct pending_sample *pending)
{
	const struct sample *sample = pending->sample;
	struct peek *peek = pending->kind_data;

	if (!sample->is_sleeper || (!peek && sample->record.stop != STOP_NEED_TABLE))
		return true;
	if (!peek && peeks->count == peeks->limit)
		return false;
	if (!peek) {
		peek = pending->kind_data = NEW(struct peek);
		*peek = (struct peek){ .host = peeks->host,
				       .origin = pending->space->origin,
				       .request = { .tid = sample->record.tid,
						    .copies_stack = true,
						    .place = sample->place } };
		peek->origin->references++;
		peeks->count++;
		peek->host->counters.sleepers_read++;
	}
	if (peek->is_running)
		return false;
	if (peek->has_result)
		result_take(peeks, pending, peek);
	if (peek->result || (!peek->request.copies_stack && pending->stage == STAGE_MEMORY) ||
	    !request_make(peeks, pending, peek))
		return true;
	peek->is_running = true;
	vector_push(&peeks->queue, peek);
	batch_start(peeks);
	return false;
}

bool peek_is_complete(const struct pending_sample *pending)
{
	const struct peek *peek = pending->kind_data;

	return peek && !peek->is_running && !peek->has_result && !peek->result;
}

bool peek_has_confirmed(const struct pending_sample *pending)
{
	const struct peek *peek = pending->kind_data;

	return peek && peek->has_confirmed;
}

void peek_release(struct peeks *peeks, struct pending_sample *pending)
{
	struct peek *peek = pending->kind_data;

	peeks->count--;
	peek->is_abandoned = true;
	for (size_t i = 0; peek->is_running && i < peeks->queue.count; i++) {
		if (peeks->queue.items[i] == peek) {
			vector_remove(&peeks->queue, i, 1);
			peek->is_running = false;
		}
	}
	if (!peek->is_running)
		peek_free(peek);
}

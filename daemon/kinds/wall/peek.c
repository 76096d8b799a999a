#include "daemon/kinds/wall/peek.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "daemon/host/processes/context_search.h"
#include "daemon/host/processes/publish.h"
#include "daemon/kinds/wall/peek_records.h"
#include "daemon/samples/stack_copy.h"

/* Each holds a copy of a stack until its sample is finished. */
#define MAX_PEEKS 32

/* After a read has timed out, the process's other threads are not read for this long. */
#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)

struct peek {
	struct job job;
	struct host *host;
	struct origin *origin;
	struct peek_request request;
	struct attachment attachment;
	bool is_running;
	bool is_abandoned;
	bool has_result;
	bool has_confirmed;
	int result; /* an error ends the peek */
	struct buffer records;
};

static void peek_free(struct peek *peek)
{
	origin_unref(&peek->host->mappings, peek->origin);
	vector_free(&peek->records);
	free(peek);
}

/* A process that holds its memory's lock must not cost a timeout for each of its threads. */
static void peek_run(struct job *job)
{
	struct peek *peek = (struct peek *)job;
	struct backoff *backoff = &peek->origin->peeks;

	peek->records.count = 0;
	peek->result = backoff_allows(backoff, clock_now()) ?
			       opener_peek(&peek->host->inspector.peek.opener, &peek->request,
					   &peek->records) :
			       -EBUSY;
	if (peek->result == -ETIMEDOUT)
		backoff_fail(backoff, clock_now(), FIRST_PAUSE, LONGEST_PAUSE);
	else if (!peek->result)
		*backoff = (struct backoff){};
}

static void peek_finish(struct job *job)
{
	struct peek *peek = (struct peek *)job;

	peek->is_running = false;
	peek->has_result = true;
	if (peek->is_abandoned)
		peek_free(peek);
}

/* A runtime with builtins is walked from its first frame, to which the native walk has to lead. */
static bool is_too_soon_or_late(const struct attachment *attachment,
				const struct pending_sample *pending)
{
	return attachment->file->facts.interpreter.runtime.builtins_size &&
	       (pending->stage == STAGE_MEMORY || pending->sample->record.stop == STOP_WHOLE);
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
		if (peek->attachment.number && is_too_soon_or_late(&peek->attachment, pending))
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

/* What was read counts only if the thread has not run meanwhile. */
static void result_take(const struct peeks *peeks, struct pending_sample *pending,
			struct peek *peek)
{
	struct sample *sample = pending->sample;
	bool is_still = waits_confirm(peeks->waits, sample);

	peek->has_result = false;
	peek->has_confirmed = true;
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
	if (!peek && peeks->count == MAX_PEEKS)
		return false;
	if (!peek) {
		peek = pending->kind_data = NEW(struct peek);
		*peek = (struct peek){ .job = { .run = peek_run, .finish = peek_finish },
				       .host = peeks->host,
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
	worker_submit(peek->host->inspector.peek.worker, &peek->job);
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
	if (!peek->is_running)
		peek_free(peek);
}

#include "daemon/kinds/wall/peek.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "daemon/host/processes/contexts.h"
#include "daemon/host/processes/publish.h"
#include "daemon/kinds/wall/peek_records.h"

/* Each holds a copy of a stack until its walk ends. */
#define MAX_PEEKS 32

/* After a read has timed out, the process's other threads are not read for this long. */
#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)

struct peek {
	struct job job;
	struct files *files;
	struct origin *origin;
	struct peek_request request;
	struct attachment attachment;
	bool is_running;
	bool is_abandoned;
	bool has_result;
	int result; /* an error ends the peek */
	struct buffer records;
};

static void peek_free(struct peek *peek)
{
	origin_unref(peek->files, peek->origin);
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
			       opener_peek(&peek->files->peeker, &peek->request, &peek->records) :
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

/* Sets the request to what is known and has not been asked for. Returns whether there is any. */
static bool request_make(const struct walker *walker, const struct walk *walk, struct peek *peek)
{
	_cleanup_(vector_freep) struct span_vector spans = {};
	const struct sample_record *record = &walk->sample->record;
	struct peek_request *request = &peek->request;
	bool had_labels = request->labels.kind;
	const uint64_t process[] = { walker->seed, record->pid, record->identity.start_time,
				     record->identity.exec_id };

	space_list(walk->space, &spans);
	request->runtime_number = 0;
	if (!peek->attachment.number) {
		peek->attachment = spans_attach(walker->processes->runtimes, &spans);
		request->runtime_number = peek->attachment.number;
	}
	if (request->runtime_number) {
		request->runtime = peek->attachment.file->facts.interpreter.runtime;
		request->runtime_base = peek->attachment.base;
		request->seed = hash_bytes(process, sizeof(process)) + request->runtime_number;
	}
	if (walker->processes->reads_labels)
		request->labels = spans_label_source(&spans);
	return request->copies_stack || request->runtime_number ||
	       (request->labels.kind && !had_labels);
}

static int records_take(const struct walker *walker, struct walk *walk, struct peek *peek)
{
	int err = peek_records_take(&peek->records, walk->sample, walker->processes->maps->slots,
				    walker->piece_taker);

	if (peek->request.runtime_number && walk->sample->interpreted_end.stop)
		walk->attachment = peek->attachment;
	walk->memory = sample_memory(walk->sample);
	return err;
}

/* What was read counts only if the thread has not run meanwhile. */
static void result_take(const struct walker *walker, struct walk *walk, struct peek *peek)
{
	struct sample *sample = walk->sample;
	bool is_still = wall_confirm(walker->wall, sample);

	peek->has_result = false;
	walk->is_confirmed = true;
	if (!peek->result)
		peek->result = is_still ? records_take(walker, walk, peek) : -ESTALE;
	if (peek->result && peek->request.copies_stack && sample->record.stop == STOP_NEED_TABLE) {
		vector_push(&sample->frames, sample->state.pc);
		sample->record.stop = STOP_UNREADABLE;
	}
	peek->request.copies_stack = false;
	vector_free(&peek->records);
}

bool peek_advance(struct walker *walker, struct walk *walk)
{
	const struct sample *sample = walk->sample;
	struct peek *peek = walk->peek;

	if (!sample->is_sleeper || (!peek && sample->record.stop != STOP_NEED_TABLE))
		return true;
	if (!peek && walker->peeks == MAX_PEEKS)
		return false;
	if (!peek) {
		peek = walk->peek = NEW(struct peek);
		*peek = (struct peek){ { NULL, peek_run, peek_finish },
				       walker->processes->files,
				       walk->space->origin,
				       .request = { sample->record.tid, true,
						    .place = sample->place } };
		peek->origin->references++;
		walker->peeks++;
		peek->files->counters->sleepers_read++;
	}
	if (peek->is_running)
		return false;
	if (peek->has_result)
		result_take(walker, walk, peek);
	if (peek->result ||
	    (!peek->request.copies_stack && sample->record.stop == STOP_NEED_TABLE) ||
	    !request_make(walker, walk, peek))
		return true;
	peek->is_running = true;
	worker_submit(peek->files->peeking, &peek->job);
	return false;
}

bool peek_is_complete(const struct walk *walk)
{
	const struct peek *peek = walk->peek;

	return peek && !peek->is_running && !peek->has_result && !peek->result;
}

void peek_release(struct walker *walker, struct walk *walk)
{
	if (!walk->peek)
		return;
	walker->peeks--;
	walk->peek->is_abandoned = true;
	if (!walk->peek->is_running)
		peek_free(walk->peek);
}

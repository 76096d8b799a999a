#include "daemon/samples/scripts.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

/* After a read has timed out, the process's memory is left alone for this long. */
#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)

/* Any program can make up scripts. This much may be read in a minute, on the whole host. */
#define BYTES_A_MINUTE (512 * MIB)
#define LEAST_CHARGE (64 * KIB)
#define MAX_SOURCE_SIZE (128 * MIB)

struct script_job {
	struct job job;
	struct host *host;
	struct origin *origin;
	uint64_t key;
	bool is_allowed;
	struct peek_request request;
	struct buffer answer;
};

static void job_run(struct job *job)
{
	struct script_job *read = (struct script_job *)job;
	struct backoff *backoff = &read->origin->peeks;
	int err = read->is_allowed && backoff_allows(backoff, clock_now()) ?
			  opener_peek(&read->host->inspector.peek.opener, &read->request,
				      &read->answer) :
			  -EBUSY;

	if (err == -ETIMEDOUT)
		backoff_fail(backoff, clock_now(), FIRST_PAUSE, LONGEST_PAUSE);
	if (err)
		read->answer.count = 0;
}

static void job_finish(struct job *job)
{
	_cleanup_(freep) struct script_job *read = (struct script_job *)job;

	definitions_take_outline(&read->host->runtimes.definitions, read->key,
				 cursor_over(read->answer.items, read->answer.count));
	origin_unref(&read->host->mappings, read->origin);
	vector_free(&read->answer);
}

static bool allowance_take(struct definitions *definitions, uint64_t size, uint64_t now)
{
	uint64_t until = MAX(definitions->script_reads_until, now) +
			 MAX(size, LEAST_CHARGE) * (MINUTE / BYTES_A_MINUTE);

	if (size > MAX_SOURCE_SIZE || until > now + MINUTE)
		return false;
	definitions->script_reads_until = until;
	return true;
}

bool scripts_prepare(const struct finisher *finisher, struct pending_sample *pending)
{
	struct host *host = finisher->host;
	uint32_t tid = pending->sample->record.tid;
	bool is_ready = true;

	vector_foreach(script, &host->runtimes.definitions.unread) {
		struct script_job *read;

		if (script->place.tid != tid || !pending->attachment.number)
			continue;
		is_ready = false;
		if (script->is_being_read)
			continue;
		script->is_being_read = true;
		read = NEW(struct script_job);
		*read = (struct script_job){ .job = { .run = job_run, .finish = job_finish },
					     .host = host,
					     .origin = pending->space->origin,
					     .key = script->key,
					     .request = { .tid = tid, .script = script->place } };
		read->is_allowed = allowance_take(&host->runtimes.definitions, script->place.size,
						  clock_now());
		read->origin->references++;
		worker_submit(host->inspector.peek.worker, &read->job);
	}
	return is_ready;
}

void scripts_give_up(const struct finisher *finisher, const struct pending_sample *pending)
{
	struct definitions *definitions = &finisher->host->runtimes.definitions;

	for (size_t i = definitions->unread.count; i--;)
		if (definitions->unread.items[i].place.tid == pending->sample->record.tid)
			definitions_take_outline(definitions, definitions->unread.items[i].key,
						 cursor_over(NULL, 0));
}

#include "daemon/samples/scripts.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

/* After a read has timed out, the process's memory is left alone for this long. */
#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)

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
					     .request = { .tid = pending->sample->record.pid,
							  .script = script->place } };
		read->is_allowed = definitions_allow_scan(&host->runtimes.definitions,
							  script->place.size, clock_now());
		read->origin->references++;
		worker_submit(host->inspector.peek.worker, &read->job);
	}
	return is_ready;
}

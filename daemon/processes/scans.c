#include "daemon/processes/scans.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"

#define STUCK_SCAN_PAUSE (30 * SECOND)

/* One that cannot be read is no reason to try at every sample. */
#define COMMAND_PAUSE (100 * MILLISECOND)
#define MAX_COMMAND_TRIES 8

struct scan_job {
	struct job job;
	struct processes *processes;
	struct origin *origin;
	bool is_command;
	uint32_t pids[2];
	uint32_t tids[2];
	size_t chosen;
	int result;
	uint64_t time;
	struct buffer text;
	struct command_matches matches;
};

static void maps_apply(struct scan_job *job, const struct process *process, uint64_t retry_at)
{
	job->origin->scanning = false;
	if (process) {
		space_set_baseline(job->processes->files, process->space, &job->text, job->time);
		return;
	}
	job->origin->retry_at = retry_at;
	job->origin->pid = 0;
}

static void command_apply(struct scan_job *job, const struct process *process, uint64_t retry_at)
{
	struct origin_command *command = &job->origin->command;

	command->is_being_read = false;
	command->is_known = process || ++command->failures == MAX_COMMAND_TRIES;
	command->retry_at = retry_at + (command->failures > 1 ? COMMAND_PAUSE : 0);
	if (process)
		command->matches = job->matches;
}

void scans_apply(struct processes *processes, void *scan)
{
	struct scan_job *job = scan;
	const struct process *process = processes_find(processes, job->pids[job->chosen]);

	if (job->result || (process && process->space->origin != job->origin))
		process = NULL;
	(job->is_command ? command_apply : maps_apply)(
		job, process, job->time + (job->result == -ETIMEDOUT ? STUCK_SCAN_PAUSE : 0));
	origin_unref(processes->files, job->origin);
	vector_free(&job->text);
	free(job);
}

static void scan_run(struct job *base)
{
	struct scan_job *job = (struct scan_job *)base;
	struct opener *opener = &job->processes->files->opener;
	int (*scan)(struct opener *, uint32_t, struct buffer *) =
		job->is_command ? opener_read_command : opener_scan;

	job->result = job->tids[0] ? scan(opener, job->tids[0], &job->text) : -ESRCH;
	if (job->result && job->result != -ETIMEDOUT && job->tids[1] != job->tids[0]) {
		job->chosen = 1;
		job->result = scan(opener, job->tids[1], &job->text);
	}
	job->time = clock_now();
	if (job->is_command && !job->result)
		job->matches =
			rules_match_command(job->processes->rules, buffer_string(&job->text));
}

static void scan_finish(struct job *base)
{
	struct scan_job *job = (struct scan_job *)base;

	timeline_add(job->processes->timeline, EVENT_SCAN, job->time, NULL, 0)->scan = job;
}

/* The eldest goes first: its forks may be gone already, or have changed what it keeps. */
static void scan_start(struct processes *processes, struct origin *origin,
		       const struct sample_record *record, bool is_command)
{
	const struct process *eldest = processes_find(processes, origin->pid);
	struct scan_job *job = NEW(struct scan_job);

	*job = (struct scan_job){
		.job = { NULL, scan_run, scan_finish },
		.processes = processes,
		.origin = origin,
		.is_command = is_command,
		.pids = { origin->pid, record->pid },
		.tids = { eldest && eldest->space->origin == origin ? origin->pid : 0, record->tid }
	};
	origin->references++;
	worker_submit(processes->files->opening, &job->job);
}

bool scans_read_maps(struct processes *processes, struct origin *origin,
		     const struct sample_record *record)
{
	if (origin->is_known || record->header.time <= origin->retry_at)
		return true;
	if (!origin->scanning) {
		scan_start(processes, origin, record, false);
		processes->files->counters->maps_scans++;
	}
	origin->scanning = true;
	return false;
}

bool scans_read_command(struct processes *processes, struct origin *origin,
			const struct sample_record *record)
{
	if (origin->command.is_known || record->header.time <= origin->command.retry_at)
		return true;
	if (!origin->command.is_being_read)
		scan_start(processes, origin, record, true);
	origin->command.is_being_read = true;
	return false;
}

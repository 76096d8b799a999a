#include "daemon/host/processes/scans.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/host/processes/publication.h"

/* After records were lost, every process that is sampled needs a scan, and lsprofd is behind. */
#define SCAN_COST (20 * MILLISECOND)
#define SCAN_BURST 16

/* A short process does not live to see the interval's end, and gaps seldom come alone. */
#define RECHECK_INTERVAL SECOND
#define RECHECK_BURST 4

#define FIRST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)

/* A read that times out holds the opener for seconds. */
#define FIRST_STUCK_PAUSE (2 * SECOND)

/* A command line may be empty for good, which looks as if its process had gone. */
#define LONGEST_GONE_PAUSE SECOND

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

static bool has_found_nobody(const struct scan_job *job)
{
	return !job->result || job->result == -ESRCH || job->result == -ENOENT;
}

void scans_back_off(struct backoff *backoff, uint64_t now, int err)
{
	backoff_fail(backoff, now, err == -ETIMEDOUT ? FIRST_STUCK_PAUSE : FIRST_PAUSE,
		     LONGEST_PAUSE);
}

static void maps_apply(struct scan_job *job, struct process *process)
{
	struct processes *processes = job->processes;
	struct origin *origin = job->origin;

	origin->scanning = false;
	origin->scans_ended++;
	if (!process) {
		/*
		 * The scanned process has exited or run another program, but its forks may still be
		 * scanned.
		 */
		if (has_found_nobody(job))
			origin->backoff.retry_at = origin->recheck.gone_by = job->time;
		else
			scans_back_off(&origin->backoff, job->time, job->result);
		origin->pid = 0;
		return;
	}
	space_set_baseline(processes->mappings, process->space, &job->text, job->time);
	origin->recheck.gap_end = processes->gap.end;
	processes_note_current(processes, process, job->time);
	if (process->publication && process->publication->entry.generation)
		process_queue(processes, process);
}

static void command_apply(struct scan_job *job, const struct process *process)
{
	struct origin_command *command = &job->origin->command;

	command->is_being_read = false;
	command->is_known = process != NULL;
	if (process)
		command->matches = job->matches;
	else if (has_found_nobody(job))
		backoff_fail(&command->backoff, job->time, MILLISECOND, LONGEST_GONE_PAUSE);
	else
		scans_back_off(&command->backoff, job->time, job->result);
}

void scans_apply(struct processes *processes, void *scan)
{
	struct scan_job *job = scan;
	struct process *process = processes_find(processes, job->pids[job->chosen]);

	if (job->result || (process && process->space->origin != job->origin))
		process = NULL;
	if (job->is_command)
		command_apply(job, process);
	else
		maps_apply(job, process);
	origin_unref(processes->mappings, job->origin);
	vector_free(&job->text);
	free(job);
}

static void scan_run(struct job *base)
{
	struct scan_job *job = (struct scan_job *)base;
	struct opener *opener = &job->processes->inspector->open.opener;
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

/*
 * The oldest process of the origin is scanned first. Its forks may have exited, or changed their
 * mappings.
 */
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
	worker_submit(processes->inspector->open.worker, &job->job);
}

bool scans_admit(struct processes *processes, struct process *process, uint64_t now)
{
	uint64_t paid_until = MAX(processes->scans_paid_until, now) + SCAN_COST;
	uint64_t saved_up = (RECHECK_BURST - 1) * RECHECK_INTERVAL;

	if (now < process->recheck_at || paid_until > now + SCAN_BURST * SCAN_COST)
		return false;
	processes->scans_paid_until = paid_until;
	process->recheck_at = MAX(process->recheck_at, now - MIN(now, saved_up)) + RECHECK_INTERVAL;
	return true;
}

/* The process of @record, or NULL if that has been reaped or is another program by now. */
static struct process *process_of(struct processes *processes, const struct origin *origin,
				  const struct sample_record *record)
{
	struct process *process = processes_find(processes, record->pid);

	return process && process->space->origin == origin ? process : NULL;
}

bool scans_are_too_late(struct processes *processes, const struct origin *origin,
			const struct sample_record *record)
{
	if (origin->is_known || !origin->recheck.gap_start)
		return false;
	return record->header.time <= origin->recheck.gone_by ||
	       (!origin->scanning && !process_of(processes, origin, record));
}

bool scans_read_maps(struct processes *processes, struct origin *origin,
		     const struct sample_record *record)
{
	if (origin->is_known || record->header.time <= origin->backoff.retry_at)
		return true;
	if (origin->scanning)
		return false;
	if (processes->gap.end) {
		struct process *process = process_of(processes, origin, record);

		/* The rate of scans is not spent on a process that is another program by now. */
		if (!process)
			return true;
		if (!scans_admit(processes, process, clock_now()))
			return false;
	}
	scan_start(processes, origin, record, false);
	processes->counters->maps_scans++;
	origin->scanning = true;
	return false;
}

bool scans_read_command(struct processes *processes, struct origin *origin,
			const struct sample_record *record)
{
	if (origin->command.is_known || record->header.time <= origin->command.backoff.retry_at)
		return true;
	if (!origin->command.is_being_read)
		scan_start(processes, origin, record, true);
	origin->command.is_being_read = true;
	return false;
}

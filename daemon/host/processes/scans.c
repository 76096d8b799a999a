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

enum scan_kind {
	SCAN_OF_MAPS,
	SCAN_OF_COMMAND,
	SCAN_OF_NAME,
};

struct scan_job {
	struct job job;
	struct processes *processes;
	struct origin *origin;
	enum scan_kind kind;
	uint32_t pids[2];
	uint32_t tids[2];
	size_t chosen;
	int result;
	uint64_t time;
	struct buffer text;
	struct command_matches matches;
	uint64_t context; /* the address of OpenTelemetry's, or 0 */
	char *executable;
	struct program_name name;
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
	if (job->context)
		process->next_look_at = job->time;
	else
		process_note_look(process, job->time);
	origin->recheck.gap_end = processes->gap.end;
	processes_note_current(processes, process, job->time);
	if (process->publication && process->publication->entry.generation)
		process_queue(processes, process);
}

static void failure_note(const struct scan_job *job, struct backoff *backoff)
{
	if (has_found_nobody(job))
		backoff_fail(backoff, job->time, MILLISECOND, LONGEST_GONE_PAUSE);
	else
		scans_back_off(backoff, job->time, job->result);
}

static void command_apply(struct scan_job *job, const struct process *process)
{
	struct origin_command *command = &job->origin->command;

	command->is_being_read = false;
	command->is_known = process != NULL;
	if (process)
		command->matches = job->matches;
	else
		failure_note(job, &command->backoff);
}

/* A sample may have brought the name meanwhile. */
static void name_apply(struct scan_job *job, const struct process *process)
{
	struct origin_name *name = &job->origin->name;

	name->is_being_read = false;
	if (!process) {
		failure_note(job, &name->backoff);
	} else if (!name->known.is_final) {
		origin_set_name(job->origin, job->name);
		job->name = (struct program_name){};
	}
}

void scans_apply(struct processes *processes, void *scan)
{
	struct scan_job *job = scan;
	struct process *process = processes_find(processes, job->pids[job->chosen]);

	if (job->result || (process && process->space->origin != job->origin))
		process = NULL;
	if (job->kind == SCAN_OF_COMMAND)
		command_apply(job, process);
	else if (job->kind == SCAN_OF_NAME)
		name_apply(job, process);
	else
		maps_apply(job, process);
	origin_unref(processes->mappings, job->origin);
	vector_free(&job->text);
	program_name_deinit(&job->name);
	free(job->executable);
	free(job);
}

static int thread_scan(struct scan_job *job, uint32_t tid)
{
	struct opener *opener = &job->processes->inspector->open.opener;

	if (job->kind == SCAN_OF_COMMAND)
		return opener_read_command(opener, tid, &job->text);
	if (job->kind == SCAN_OF_NAME)
		return program_name_read(opener, tid, job->executable, &job->name);
	return opener_scan_with_context(opener, tid, &job->text, &job->context);
}

static void scan_run(struct job *base)
{
	struct scan_job *job = (struct scan_job *)base;

	job->result = job->tids[0] ? thread_scan(job, job->tids[0]) : -ESRCH;
	if (job->result && job->result != -ETIMEDOUT && job->tids[1] != job->tids[0]) {
		job->chosen = 1;
		job->result = thread_scan(job, job->tids[1]);
	}
	job->time = clock_now();
	if (job->kind == SCAN_OF_COMMAND && !job->result)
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
		       const struct sample_record *record, enum scan_kind kind)
{
	const struct process *eldest = processes_find(processes, origin->pid);
	struct scan_job *job = NEW(struct scan_job);

	*job = (struct scan_job){
		.job = { NULL, scan_run, scan_finish },
		.processes = processes,
		.origin = origin,
		.kind = kind,
		.executable = kind == SCAN_OF_NAME ? xstrdup(origin->executable) : NULL,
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
	scan_start(processes, origin, record, SCAN_OF_MAPS);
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
		scan_start(processes, origin, record, SCAN_OF_COMMAND);
	origin->command.is_being_read = true;
	return false;
}

bool scans_read_name(struct processes *processes, struct origin *origin,
		     const struct sample_record *record)
{
	if (origin->name.known.is_final || record->header.time <= origin->name.backoff.retry_at)
		return true;
	if (!origin->name.is_being_read)
		scan_start(processes, origin, record, SCAN_OF_NAME);
	origin->name.is_being_read = true;
	return false;
}

#include "daemon/host/processes/moved_code.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/host/processes/scans.h"

/* By then a runtime has run some of its code, and a short command has ended. */
#define PATIENCE (100 * MILLISECOND)
#define PATIENCE_SAMPLES 16

#define PROBE_PAUSE (10 * SECOND)

struct probe {
	struct job job;
	struct processes *processes;
	struct origin *origin;
	uint32_t pid;
	uint32_t tid;
	int result;
	struct buffer text;
};

static void probe_run(struct job *job)
{
	struct probe *probe = (struct probe *)job;

	probe->result =
		opener_scan(&probe->processes->inspector->open.opener, probe->tid, &probe->text);
}

static bool space_has_file_at(const struct space *space, const struct map_entry *entry)
{
	const struct span *span = space_find(space, entry->start);
	const struct source *source = span ? span->mapping->source : NULL;

	return source && !span->mapping->remap && source->key.inode != entry->inode;
}

/* Whether the scan in @text shows memory where @space has a file. A confirmed copy counts too. */
static bool scan_contradicts(const struct space *space, struct buffer *text)
{
	char *executable = buffer_string(text), *rest = executable + strlen(executable) + 1;
	struct map_entry entry;

	for (char *line; (line = strsep(&rest, "\n"));)
		if (map_entry_parse(line, &entry) && map_entry_is_memory(&entry) &&
		    space_has_file_at(space, &entry))
			return true;
	return false;
}

/* A rescan cuts the stacks of the samples that are on their way, so it needs this proof. */
static void probe_finish(struct job *job)
{
	struct probe *probe = (struct probe *)job;
	const struct process *process = processes_find(probe->processes, probe->pid);

	if (!probe->result && process && scan_contradicts(process->space, &probe->text))
		processes_rescan(probe->processes, probe->pid, probe->origin);
	origin_unref(probe->processes->mappings, probe->origin);
	vector_free(&probe->text);
	free(probe);
}

static bool probe_is_due(struct memory_code *code, uint64_t time)
{
	return code->mapped_at && !code->has_run && time >= code->mapped_at &&
	       ++code->samples >= PATIENCE_SAMPLES && time >= code->mapped_at + PATIENCE &&
	       time >= code->next_probe_at;
}

void moved_code_check(struct processes *processes, struct origin *origin,
		      const struct sample_record *record)
{
	struct process *process;
	struct probe *probe;

	if (!probe_is_due(&origin->memory_code, record->header.time))
		return;
	process = processes_find(processes, record->pid);
	if (!process || process->exited || process->space->origin != origin ||
	    !scans_admit(processes, process, clock_now()))
		return;
	origin->memory_code =
		(struct memory_code){ .next_probe_at = record->header.time + PROBE_PAUSE };
	origin->references++;
	probe = NEW(struct probe);
	*probe = (struct probe){ .job = { .run = probe_run, .finish = probe_finish },
				 .processes = processes,
				 .origin = origin,
				 .pid = record->pid,
				 .tid = record->tid };
	processes->counters->maps_scans++;
	worker_submit(processes->inspector->open.worker, &probe->job);
}

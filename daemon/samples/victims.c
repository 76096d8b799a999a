#include "daemon/samples/victims.h"

#include "base/clock.h"
#include "daemon/common/log.h"
#include "proto/profile/oom_kills.h"

/* More than a group of processes that die together usually has. */
#define REMEMBERED_VICTIMS 4096

static const char *const cause_names[OOM_CAUSES] = {
	[OOM_UNKNOWN] = OOM_CAUSE_UNKNOWN, [OOM_HOST] = OOM_CAUSE_HOST,
	[OOM_NODES] = OOM_CAUSE_NODES,	   [OOM_CGROUP] = OOM_CAUSE_CGROUP,
	[OOM_SYSRQ] = OOM_CAUSE_SYSRQ,
};

/* Finds the victim's cgroup in the memory controller's hierarchy, and the limited one above it. */
static void paths_find(const struct cgroup_set *set, const struct oom_details *details,
		       struct buffer *own, struct buffer *limited)
{
	vector_foreach(path, &set->paths) {
		if (details->cause != OOM_CGROUP || path->hierarchy != details->limit_hierarchy)
			continue;
		vector_foreach(level, &path->levels) {
			if (level != path->levels.items)
				buffer_printf(own, "/%s", level->text);
			if (level->inode == details->limit_inode)
				buffer_append_string(limited, buffer_string(own));
		}
	}
	if (!own->count && set->path)
		buffer_append_string(own, set->path);
}

static bool victim_is_new(struct u64_vector *victims, const struct sample_record *record)
{
	uint64_t key = key_mix(record->identity.start_time, record->pid);

	vector_foreach(victim, victims)
		if (*victim == key)
			return false;
	if (victims->count == REMEMBERED_VICTIMS)
		vector_remove(victims, 0, REMEMBERED_VICTIMS / 2);
	vector_push(victims, key);
	return true;
}

static void kill_log(const struct oom_kill *kill)
{
	_cleanup_(vector_freep) struct buffer text = {};

	oom_kill_describe_victim(kill, &text);
	buffer_append_string(&text, "; ");
	oom_kill_describe_cause(kill, &text);
	buffer_append_string(&text, "; ");
	oom_kill_describe_memory(kill, &text);
	log_line("the OOM killer killed %s", buffer_string(&text));
}

static void window_note(struct window *window, const struct oom_kill *kill)
{
	if (window_memory(window) < window->settings->memory_limit || !window->has_oom_kill)
		oom_kill_note(kill, window->profile);
	else
		window->settings->counters->oom_kills_unstored++;
	window->has_oom_kill = true;
}

void victim_record(const struct finisher *finisher, const struct pending_sample *pending)
{
	_cleanup_(vector_freep) struct buffer own = {}, limited = {};
	const struct sample_record *record = &pending->sample->record;
	const struct oom_details *details = pending->sample->oom;
	const struct cgroup_set *set = pending_cgroups(finisher, pending);
	bool is_wanted = pending->verdict == VERDICT_WANTED;
	struct window *target = pending_target(finisher, pending);
	struct oom_kill kill = {
		.time = clock_read(CLOCK_REALTIME) - (clock_now() - record->header.time),
		.pid = is_wanted ? record->pid : 0,
		.comm = is_wanted ? record->comm.text : WITHHELD_NAME,
		.anonymous = details->bytes[MEMORY_ANONYMOUS],
		.file = details->bytes[MEMORY_FILE],
		.shared = details->bytes[MEMORY_SHARED],
		.swap = details->bytes[MEMORY_SWAP],
		.cause = cause_names[details->cause],
		.limit = details->limit_bytes,
		.labels = is_wanted ? pending_labels(finisher, pending)->labels :
				      *target->settings->other_labels,
	};

	if (set && is_wanted)
		paths_find(set, details, &own, &limited);
	kill.cgroup = buffer_string(&own);
	kill.limit_cgroup = buffer_string(&limited);
	window_note(target, &kill);
	for (size_t i = FIRST_EXTRA_WINDOW; i < FINISHER_WINDOWS; i++)
		if (window_is_open(finisher->windows[i]) &&
		    record->header.time >= finisher->windows[i]->started)
			window_note(finisher->windows[i], &kill);
	if (!victim_is_new(&finisher->host->oom_victims, record))
		return;
	finisher->host->counters.oom_kills++;
	kill_log(&kill);
}

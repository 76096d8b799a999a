#include "daemon/host/processes/census.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/host/processes/publication.h"
#include "daemon/inspect/proc.h"

/* A process that forks during one pass has its child found by the next. */
#define MAX_PASSES 8
#define MAX_ANCESTORS 4096

/* A census reads all of /proc. */
#define RECOUNT_PAUSE (30 * SECOND)

struct resident {
	uint32_t pid;
	uint32_t parent;
	union comm comm;
	bool is_chosen;
	bool has_children;
};

struct residents {
	VECTOR_FIELDS(struct resident);
};

uint32_t census_process_of(uint32_t tid)
{
	_cleanup_(vector_freep) struct buffer status = {};

	return proc_read(tid, "status", &status) ?
		       0 :
		       text_number_after(buffer_string(&status), "\nTgid:");
}

/* /proc lists them in order. Unlike stat, status and comm wait for no lock that exec holds. */
static void residents_list(struct residents *residents)
{
	_cleanup_(vector_freep) struct buffer text = {};
	_cleanup_(closedirp) DIR *proc = opendir("/proc");
	uint64_t pid;

	for (const struct dirent *entry; proc && (entry = readdir(proc));) {
		struct resident resident = {};

		if (!text_to_u64(entry->d_name, &pid) || proc_read(pid, "status", &text))
			continue;
		resident.pid = pid;
		resident.parent = text_number_after(buffer_string(&text), "\nPPid:");
		if (proc_read(pid, "comm", &text) == 0 && text.count)
			memcpy(resident.comm.text, text.items, MIN(text.count, COMM_SIZE) - 1);
		vector_push(residents, resident);
	}
}

static bool has_chosen_ancestor(const struct residents *residents, const struct resident *resident)
{
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		size_t count = vector_upper_bound(residents, pid, resident->parent);

		if (!count || residents->items[count - 1].pid != resident->parent)
			return false;
		resident = &residents->items[count - 1];
		if (resident->is_chosen)
			return true;
	}
	return false;
}

static bool bit_get(const uint64_t *bits, uint32_t id)
{
	return __atomic_load_n(&bits[id / 64], __ATOMIC_RELAXED) >> id % 64 & 1;
}

static void bit_set(uint64_t *bits, uint32_t id)
{
	uint64_t *word = &bits[id / 64];

	__atomic_fetch_or(word, 1UL << id % 64, __ATOMIC_RELAXED);
}

/* Returns whether it found any that were not chosen yet. */
static bool descendants_choose(uint64_t *chosen)
{
	_cleanup_(vector_freep) struct residents residents = {};
	bool found = false;

	residents_list(&residents);
	vector_foreach(resident, &residents)
		resident->is_chosen = bit_get(chosen, resident->pid);
	vector_foreach(resident, &residents) {
		if (!resident->is_chosen && has_chosen_ancestor(&residents, resident)) {
			bit_set(chosen, resident->pid);
			found = true;
		}
	}
	return found;
}

void census_choose_ids(const struct selection *selection, uint32_t childless, uint64_t *chosen)
{
	bool has_parents = false;

	vector_foreach(pid, &selection->pids) {
		bit_set(chosen, *pid);
		has_parents |= *pid != childless;
	}
	vector_foreach(tid, &selection->tids)
		bit_set(chosen, CHOSEN_THREAD(*tid));
	for (int pass = 0; has_parents && pass < MAX_PASSES; pass++)
		if (!descendants_choose(chosen))
			break;
}

void census_list_ids(const struct selection *selection, struct u32_vector *ret)
{
	_cleanup_(vector_freep) struct residents residents = {};

	vector_foreach(tid, &selection->tids)
		vector_push(ret, *tid);
	residents_list(&residents);
	vector_foreach(pid, &selection->pids) {
		uint32_t process = census_process_of(*pid);

		vector_push(ret, *pid);
		vector_foreach(resident, &residents)
			resident->is_chosen |= resident->pid == process;
	}
	vector_foreach(resident, &residents)
		if (!resident->is_chosen && has_chosen_ancestor(&residents, resident))
			vector_push(ret, resident->pid);
}

/* A unit, a container and a rule each name a service, whatever its program is called. */
static bool may_be_named_otherwise(const struct processes *processes, struct opener *opener,
				   uint32_t pid)
{
	_cleanup_(container_deinit) struct container container = {};
	_cleanup_(vector_freep) struct buffer text = {};
	struct container_query query = { .pid = pid };

	proc_read(pid, "cgroup", &text);
	if (rules_name_services(processes->rules) || strstr(buffer_string(&text), ".service\n"))
		return true;
	return container_id_find(buffer_string(&text), query.id) &&
	       container_look_up(opener, &query, &container);
}

static bool name_chooses(const struct processes *processes, struct opener *opener,
			 const struct criteria *wanted, const struct resident *resident)
{
	_cleanup_(freep) char *link = xasprintf("/proc/%u/exe", resident->pid);
	_cleanup_(program_name_deinit) struct program_name name = {};
	struct subject subject = { .comm = resident->comm.text };
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) <= 0)
		return criteria_match_names(wanted, &subject);
	path[map_path_length(path)] = 0;
	subject.executable = path;
	if (criteria_match_names(wanted, &subject))
		return true;
	if (!wanted->services.count)
		return false;
	/* This holds up the loop, so one process that blocks the opener is the last to be read. */
	if (resident->has_children && !opener->has_timed_out)
		program_name_read(opener, resident->pid, path, &name);
	return (fact_matches(FACT_SERVICE, text_base_name(path), &wanted->services) ||
		fact_matches(FACT_SERVICE, name.text, &wanted->services)) &&
	       !may_be_named_otherwise(processes, opener, resident->pid);
}

static void parents_mark(struct residents *residents)
{
	vector_foreach(resident, residents) {
		size_t count = vector_upper_bound(residents, pid, resident->parent);

		if (count && residents->items[count - 1].pid == resident->parent)
			residents->items[count - 1].has_children = true;
	}
}

void census_choose_names(struct processes *processes, uint32_t sampler)
{
	_cleanup_(vector_freep) struct residents residents = {};
	_cleanup_(opener_close) struct opener opener = { .helper = &processes->inspector->helper };
	const struct selection *selection = processes->selections[sampler];
	struct sampler_config config;

	selection_configure(selection, &config);
	if (!config.by_name)
		return;
	residents_list(&residents);
	parents_mark(&residents);
	vector_foreach(resident, &residents)
		resident->is_chosen =
			name_chooses(processes, &opener, &selection->wanted, resident);
	vector_foreach(resident, &residents) {
		bool inherited = has_chosen_ancestor(&residents, resident);
		struct process *process;

		if (!inherited && !resident->is_chosen)
			continue;
		process = processes_get(processes, resident->pid, clock_now());
		/* The kernel side may have been told to skip it. */
		if (inherited)
			process_stop_ignoring(processes, process, sampler);
		process->inherited |= inherited << sampler;
		process->was_chosen |= resident->is_chosen << sampler;
	}
}

void census_periodic(struct processes *processes, uint64_t horizon)
{
	if (processes->gap.end <= processes->recounted_at || horizon <= processes->gap.end ||
	    (processes->recounted_at && horizon < processes->recounted_at + RECOUNT_PAUSE))
		return;
	processes->recounted_at = horizon;
	for (uint32_t i = 0; i < MAX_SAMPLERS; i++)
		if (processes->selections[i])
			census_choose_names(processes, i);
}

#include "daemon/processes/census.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

/* A process that forks during one pass has its child found by the next. */
#define MAX_PASSES 8
#define MAX_ANCESTORS 4096

struct resident {
	uint32_t pid;
	uint32_t parent;
	union comm comm;
	bool is_chosen;
};

struct residents {
	VECTOR_FIELDS(struct resident);
};

static int proc_read(uint32_t pid, const char *name, struct buffer *text)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/%s", pid, name);

	return io_read_file(path, 64 * KIB, text);
}

static uint32_t status_number(struct buffer *status, const char *field)
{
	const char *found = strstr(buffer_string(status), field);

	return found ? strtoul(found + strlen(field), NULL, 10) : 0;
}

uint32_t census_process_of(uint32_t tid)
{
	_cleanup_(vector_freep) struct buffer status = {};

	return proc_read(tid, "status", &status) ? 0 : status_number(&status, "\nTgid:");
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
		resident.parent = status_number(&text, "\nPPid:");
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

void census_choose_ids(const struct selection *selection, uint64_t *chosen)
{
	vector_foreach(pid, &selection->pids)
		bit_set(chosen, *pid);
	vector_foreach(tid, &selection->tids)
		bit_set(chosen, CHOSEN_THREAD(*tid));
	for (int pass = 0; selection->pids.count && pass < MAX_PASSES; pass++)
		if (!descendants_choose(chosen))
			break;
}

/* A process that a unit holds is of that service, whatever its executable is called. */
static bool is_in_service(uint32_t pid)
{
	_cleanup_(vector_freep) struct buffer text = {};

	return proc_read(pid, "cgroup", &text) == 0 && strstr(buffer_string(&text), ".service\n");
}

static bool name_chooses(const struct criteria *wanted, const struct resident *resident)
{
	_cleanup_(freep) char *link = xasprintf("/proc/%u/exe", resident->pid);
	struct subject subject = { .comm = resident->comm.text };
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) > 0) {
		path[map_path_length(path)] = 0;
		subject.executable = path;
		if (wanted->services.count && !is_in_service(resident->pid))
			subject.service = service_name(NULL, path, NULL);
	}
	return criteria_match_names(wanted, &subject);
}

void census_choose_names(struct processes *processes)
{
	_cleanup_(vector_freep) struct residents residents = {};

	residents_list(&residents);
	vector_foreach(resident, &residents)
		resident->is_chosen = name_chooses(&processes->selection->wanted, resident);
	vector_foreach(resident, &residents) {
		bool inherited = has_chosen_ancestor(&residents, resident);
		struct process *process;

		if (!inherited && !resident->is_chosen)
			continue;
		process = processes_get(processes, resident->pid, clock_now());
		process->inherited = inherited;
		process->was_chosen = resident->is_chosen;
	}
}

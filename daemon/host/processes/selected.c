#include "daemon/host/processes/selected.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/host/processes/census.h"
#include "daemon/host/processes/program_labels.h"
#include "daemon/inspect/proc.h"
#include "daemon/inspect/proc_maps.h"

/* The key of the one set in a process's own table of cgroups. */
#define SET_KEY 1

/* Paths in /proc begin at the mount, which a pattern knows by its inode. */
static uint64_t mount_inode(const struct selection *selection, uint64_t hierarchy)
{
	vector_foreach(pattern, &selection->wanted.cgroups)
		if (pattern->hierarchy == hierarchy)
			return pattern->mount_inode;
	vector_foreach(pattern, &selection->excluded.cgroups)
		if (pattern->hierarchy == hierarchy)
			return pattern->mount_inode;
	return 0;
}

/* Adds a line of /proc/PID/cgroup, ID:CONTROLLERS:PATH, as the kernel side would have sent it. */
static void hierarchy_add(struct cgroups *cgroups, const struct selection *selection, char *line)
{
	struct cgroup_record record = { .key = SET_KEY };
	size_t depth = 0;

	if (!text_to_u64(strsep(&line, ":"), &record.hierarchy) || !strsep(&line, ":") || !line)
		return;
	for (char *slash; depth < MAX_CGROUP_DEPTH - 1 && (slash = strrchr(line, '/')); *slash = 0)
		if (slash[1])
			snprintf(record.levels[depth++].name, sizeof(record.levels[0].name), "%s",
				 slash + 1);
	record.levels[depth++].inode = mount_inode(selection, record.hierarchy);
	cgroups_add(cgroups, 0, &record,
		    offsetof(struct cgroup_record, levels) + depth * sizeof(record.levels[0]));
}

/* Returns NULL if the process has gone. */
static const struct cgroup_set *cgroups_read(struct cgroups *cgroups, struct opener *opener,
					     const struct selection *selection, uint32_t pid)
{
	_cleanup_(vector_freep) struct buffer text = {};
	struct cgroup_set *set;

	proc_read(pid, "cgroup", &text);
	for (char *rest = buffer_string(&text), *line; (line = strsep(&rest, "\n"));)
		hierarchy_add(cgroups, selection, line);
	set = cgroups_find(cgroups, SET_KEY);
	if (set && set->container_id[0] && selection_needs_container(selection)) {
		struct container_query query = cgroup_set_query(set, pid);

		container_look_up(opener, &query, &set->container);
	}
	return set;
}

static struct command_matches command_match(const struct rules *rules, uint32_t pid)
{
	_cleanup_(vector_freep) struct buffer text = {};

	if (rules_need_commands(rules))
		proc_read(pid, "cmdline", &text);
	vector_foreach(byte, &text)
		*byte = *byte ?: ' ';
	return rules_match_command(rules, text_trim(buffer_string(&text)));
}

static void services_read(const struct processes *processes, struct opener *opener, uint32_t pid,
			  const struct cgroup_set *set, const struct subject *subject,
			  struct service_names *ret)
{
	_cleanup_(program_name_deinit) struct program_name name = {};
	_cleanup_(vector_freep) struct buffer context = {};
	_cleanup_(freep) struct published_name *published = NULL;
	struct command_matches command = command_match(processes->rules, pid);
	struct service_sources sources;

	if (subject->executable)
		program_name_read(opener, pid, subject->executable, &name);
	if (processes->reads_labels &&
	    opener_read_context(opener, pid, &(uint64_t){ 0 }, &context) == 0)
		published = published_name_create(
			process_context_service(cursor_over(context.items, context.count)));
	sources = program_sources(set, subject->executable, subject->comm, name.text,
				  published && *published->text ? published->text : NULL);
	service_names_make(processes->rules, processes->fixed_labels, &sources, &command, ret);
}

static bool is_covered(const struct processes *processes, struct opener *opener,
		       const struct selection *selection, const struct selected_process *process,
		       bool is_chosen)
{
	_cleanup_(cgroups_deinit) struct cgroups cgroups = { .sets = HASHMAP_INIT(uint64_t) };
	_cleanup_(service_names_deinit) struct service_names services = {};
	_cleanup_(freep) char *link = xasprintf("/proc/%u/exe", process->pid);
	const struct cgroup_set *set = cgroups_read(&cgroups, opener, selection, process->pid);
	enum cgroup_verdict verdict =
		set ? selection_judge_cgroups(selection, set) : CGROUP_NEUTRAL;
	struct subject subject = { .comm = process->comm.text, .services = &services };
	char path[PATH_MAX] = "";

	if (readlink(link, path, sizeof(path) - 1) > 0) {
		path[map_path_length(path)] = 0;
		subject.executable = path;
	}
	if (selection_needs_service(selection))
		services_read(processes, opener, process->pid, set, &subject, &services);
	if (verdict == CGROUP_EXCLUDED || criteria_match_names(&selection->excluded, &subject))
		return false;
	return is_chosen || verdict == CGROUP_CHOSEN ||
	       criteria_match_names(&selection->wanted, &subject);
}

/* Fills in the name of a process. Returns false if it has ended, if only as a zombie. */
static bool process_read(struct selected_process *process)
{
	_cleanup_(vector_freep) struct buffer text = {};

	if (proc_read(process->pid, "status", &text) ||
	    (strstr(buffer_string(&text), "\nState:\tZ") &&
	     text_number_after(buffer_string(&text), "\nThreads:") == 1) ||
	    proc_read(process->pid, "comm", &text) || !text.count)
		return false;
	memcpy(process->comm.text, text.items, MIN(text.count, COMM_SIZE) - 1);
	return true;
}

void selected_list(const struct processes *processes, const struct selection *selection,
		   const uint64_t *chosen, struct selected_processes *ret)
{
	_cleanup_(opener_close) struct opener opener = { .helper = &processes->inspector->helper };
	_cleanup_(vector_freep) struct u32_vector with_threads = {};
	_cleanup_(closedirp) DIR *proc = opendir("/proc");
	struct sampler_config config;
	uint64_t pid;

	selection_configure(selection, &config);
	vector_foreach(tid, &selection->tids)
		vector_push(&with_threads, census_process_of(*tid));
	for (const struct dirent *entry; proc && (entry = readdir(proc));) {
		struct selected_process process = {};
		bool is_chosen = selection_is_everything(selection);

		if (!text_to_u64(entry->d_name, &pid) || pid == (uint64_t)getpid())
			continue;
		process.pid = pid;
		is_chosen |= config.by_process && chosen[pid / 64] >> pid % 64 & 1;
		vector_foreach(owner, &with_threads)
			is_chosen |= *owner == pid;
		if ((is_chosen || config.by_name || config.by_cgroup) && process_read(&process) &&
		    is_covered(processes, &opener, selection, &process, is_chosen))
			vector_push(ret, process);
	}
}

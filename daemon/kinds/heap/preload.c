#include "daemon/kinds/heap/preload.h"

#include <errno.h>
#include <libgen.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/common/log.h"
#include "daemon/host/processes/census.h"

#define MAX_CHECKED_PROCESSES 256

struct preload_text preload_path(void)
{
	char program[PATH_MAX - 64] = "";
	struct preload_text path;
	char *folder;

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		strcpy(program, "/usr/bin/lsprofd");
	folder = dirname(program);
	snprintf(path.text, sizeof(path.text), "%s/" HEAP_LIBRARY, folder);
	if (access(path.text, F_OK) == 0)
		return path;
	folder = dirname(folder);
	snprintf(path.text, sizeof(path.text), "%s/lib/lsprofd/" HEAP_LIBRARY,
		 folder[1] ? folder : "");
	return path;
}

struct preload_text preload_advice(void)
{
	struct preload_text advice;

	snprintf(
		advice.text, sizeof(advice.text),
		"restart it with Environment=LD_PRELOAD=%.*s in its unit, or after -- as a command",
		PATH_MAX, preload_path().text);
	return advice;
}

/* The library goes first in LD_PRELOAD, so that it comes before any other allocator. */
int preload_settings_make(uint64_t interval, struct buffer *ret)
{
	const char *others = getenv("LD_PRELOAD") ?: "";
	struct preload_text path = preload_path();

	if (access(path.text, R_OK))
		return fail(EXIT_FAILED, "cannot read %s: %s; install lsprofd with make install",
			    path.text, error_text(-errno));
	if (strpbrk(path.text, " :$"))
		return fail(
			EXIT_FAILED,
			"cannot preload %s; install lsprofd where the path has no space, colon or $",
			path.text);
	buffer_printf(ret, "LD_PRELOAD=%s%s%s", path.text, *others ? ":" : "", others);
	vector_push(ret, 0);
	buffer_append_string(ret, HEAP_PYTHON_VARIABLE "=1");
	vector_push(ret, 0);
	if (!interval)
		return 0;
	buffer_printf(ret, HEAP_INTERVAL_VARIABLE "=%lu", interval);
	vector_push(ret, 0);
	return 0;
}

bool preload_is_missing_in(uint32_t pid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u/maps", pid);
	_cleanup_(fclosep) FILE *maps = fopen(path, "re");
	char line[PATH_MAX + 128];

	while (maps && fgets(line, sizeof(line), maps))
		if (strstr(line, "/" HEAP_LIBRARY))
			return false;
	return maps || errno == ENOENT;
}

bool preload_is_missing(const struct selection *selection)
{
	_cleanup_(vector_freep) struct u32_vector pids = {};
	struct sampler_config config;

	selection_configure(selection, &config);
	if (config.by_cgroup || config.by_name || !(config.by_process || config.by_thread))
		return false;
	census_list_ids(selection, &pids);
	if (pids.count > MAX_CHECKED_PROCESSES)
		return false;
	vector_foreach(pid, &pids)
		if (!preload_is_missing_in(*pid))
			return false;
	return true;
}

void preload_remind(void)
{
	log_info("a program's heap is sampled only if it has loaded the library; if not, %s",
		 preload_advice().text);
}

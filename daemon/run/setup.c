#include "daemon/run/setup.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/common/log.h"
#include "daemon/host/processes/census.h"
#include "daemon/kernel/prerequisites.h"
#include "symbolize/names/kallsyms.h"

#define MAX_SEARCH_INTERVAL (30 * SECOND)
#define DOWNLOAD_TIMEOUT (5 * SECOND)

#define CACHE_ADVICE "let only this user write to it, or give --state-dir another folder"

#define DAEMON_CPU_LIMIT 1

#define DAEMON_FREQUENCY 19
#define SNAPSHOT_FREQUENCY 97

/* The timers of heap and memory profiles only show that each CPU's records still come. */
#define HEAP_TICK_FREQUENCY 1

#define DAEMON_MEMORY_INTERVAL MIB
#define SNAPSHOT_MEMORY_INTERVAL (128 * KIB)

/* A command gets the highest of these that keeps the whole host within this many samples a second.
 */
#define COMMAND_SAMPLE_RATE 16000

static int ids_check(const struct u32_vector *ids, bool are_processes)
{
	vector_foreach(id, ids)
		if (!census_process_of(*id))
			return fail(EXIT_FAILED, "no %s has the id %u; look it up with ps%s",
				    are_processes ? "process" : "thread", *id,
				    are_processes ? "" : " -eL");
	return 0;
}

static int selection_check(const struct selection *selection)
{
	return ids_check(&selection->pids, true) ?: ids_check(&selection->tids, false);
}

int setup_check_ids(const struct options *options)
{
	int status = selection_check(&options->selection);

	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		status = status ?: selection_check(&options->kind_selections[kind]);
	return status;
}

int setup_check(const struct options *options)
{
	_cleanup_(freep) char *obstacle = host_obstacle(options->allow_unsafe_kernel);
	int status = obstacle ? fail(EXIT_UNFIT_HOST, "%s", obstacle) : setup_check_ids(options);

	if (!status && host_shortcoming())
		log_line("%s", host_shortcoming());
	if (!status && !options->no_kernel && !kallsyms_is_readable())
		log_line(HIDDEN_KERNEL_ADVICE);
	return status;
}

/* Primes, so that sampling keeps in step with no timer of the program's. */
static uint64_t default_frequency(const struct options *options)
{
	static const uint64_t for_commands[] = { 997, 499, 251 };
	size_t cpus = sysconf(_SC_NPROCESSORS_ONLN);

	if (options->mode == MODE_DAEMON)
		return DAEMON_FREQUENCY;
	/* Wall time has a sample for each period of each thread's short waits too. */
	if (options->command && !options_take_kind(options, KIND_WALL) && !options->all &&
	    selection_is_everything(&options->selection))
		for (size_t i = 0; i < ARRAY_SIZE(for_commands); i++)
			if (for_commands[i] * cpus <= COMMAND_SAMPLE_RATE)
				return for_commands[i];
	return SNAPSHOT_FREQUENCY;
}

static uint64_t memory_interval(const struct options *options)
{
	uint64_t usual =
		options->mode == MODE_DAEMON ? DAEMON_MEMORY_INTERVAL : SNAPSHOT_MEMORY_INTERVAL;

	return MAX(options->memory_interval ?: usual, (uint64_t)getpagesize());
}

double setup_cpu_limit(const struct options *options)
{
	if (!options->cpu_limit)
		return options->mode == MODE_DAEMON ? DAEMON_CPU_LIMIT : 0;
	return MAX(options->cpu_limit, 0);
}

struct budget setup_budget(const struct options *options, enum kind kind)
{
	size_t cpus = sampler_possible_cpus(), limit = options->memory_limit;

	/* A snapshot has one kind, and as much for any. */
	if (!limit && options->mode & (MODE_SNAPSHOT | MODE_TOP | MODE_DUMP))
		limit = budget_divide(0, cpus, KIND_BIT(KIND_CPU), KIND_CPU).total;
	return budget_divide(limit, cpus, options->kinds, kind);
}

struct host_settings setup_host(const struct options *options, int wake_fd)
{
	struct host_settings settings = { .helper_memory_limit = options->helper_memory_limit,
					  .labels = &options->labels,
					  .rules = &options->rules,
					  .reads_labels = !options->no_program_labels,
					  .timer_keeper = -1,
					  .wake_fd = wake_fd };

	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		struct budget budget = setup_budget(options, kind);

		if (options_take_kind(options, kind))
			host_budget_add(&settings.budget, &budget.host);
	}
	return settings;
}

struct profiler_settings setup_profiler(struct options *options, enum kind kind)
{
	struct selection *selection = options_selection(options, kind);
	uint64_t wanted = options->frequency ?: default_frequency(options),
		 most = host_max_frequency();

	vector_foreach(pid, &selection->pids)
		*pid = census_process_of(*pid) ?: *pid;
	if (options->frequency > most && kind == options_first_kind(options))
		log_line(
			"sampling at %lu Hz, the most that kernel.perf_event_max_sample_rate allows",
			most);
	return (struct profiler_settings){
		.kind = kind,
		.frequency = kinds[kind].is_level ? HEAP_TICK_FREQUENCY : MIN(wanted, most),
		.heap_interval = options->heap_interval ?: HEAP_DEFAULT_INTERVAL,
		.keeps_leaks = options->mode == MODE_SNAPSHOT,
		.reserved_keys = &options->reserved_keys,
		.kernel_stacks = !options->no_kernel && !kinds[kind].is_level,
		.memory_interval = memory_interval(options),
		.keeps_moments = options->timestamps,
		.budget = setup_budget(options, kind),
		.selection = selection,
		.series_keys = &options->series_keys,
	};
}

char *setup_cache_path(const struct options *options)
{
	return xasprintf("%s/cache", options->state_dir);
}

/* Whoever can rename a cache's folder could have lsprofd evict files from any other. */
static const char *own_folder_from(const char *variable)
{
	const char *path = getenv(variable);
	struct stat status;

	return path && *path == '/' && stat(path, &status) == 0 && status.st_uid == geteuid() &&
			       !(status.st_mode & 022) ?
		       path :
		       NULL;
}

/* The state folder may belong to the service's user, whose files a snapshot must not trust. */
static char *snapshot_cache_path(void)
{
	const char *chosen = own_folder_from("XDG_CACHE_HOME"), *home = own_folder_from("HOME");

	if (chosen)
		return xasprintf("%s/lsprofd", chosen);
	if (geteuid() == 0)
		return xstrdup("/var/cache/lsprofd");
	return home ? xasprintf("%s/.cache/lsprofd", home) : NULL;
}

/* Without a cache, rules and names only cost more, so that alone is no reason to stop. */
static int names_prepare(const struct options *options, struct name_settings *ret, char **why)
{
	bool is_daemon = options->mode == MODE_DAEMON, downloads = options->debuginfod_urls.count;
	bool uses_state = is_daemon || options->has_state_dir || downloads;
	bool is_brief = options->mode & (MODE_SNAPSHOT | MODE_TOP | MODE_DUMP);
	_cleanup_(freep) char *path = uses_state ? setup_cache_path(options) :
				      is_brief	 ? snapshot_cache_path() :
						   NULL;
	int err = 0;

	*ret = (struct name_settings){
		.addresses_only = options->no_symbolize,
		.style = options->demangling,
		.debug_folders = options->debug_folders,
		.debuginfod_urls = options->debuginfod_urls,
		.shares_disk = is_daemon,
		.search_interval = is_daemon ? MIN(2 * options->interval, MAX_SEARCH_INTERVAL) :
					       MAX_SEARCH_INTERVAL,
		.download_timeout = is_daemon ? 0 : DOWNLOAD_TIMEOUT,
	};
	if (downloads && !options->cache_size) {
		*why = xstrdup("--debuginfod keeps its downloads in the cache; raise --cache-size");
		return EXIT_FAILED;
	}
	if (path && options->cache_size)
		err = cache_folder_create(path, options->cache_size, &ret->cache);
	if (err && downloads) {
		*why = xasprintf("cannot use %s: %s; " CACHE_ADVICE, path, error_text(err));
		return EXIT_FAILED;
	}
	if (err && !((ret->shares_disk || !uses_state) && io_disk_is_unwritable(err)))
		log_line("cannot use %s, so rules and names are not kept: %s; " CACHE_ADVICE, path,
			 error_text(err));
	if (downloads)
		http_prepare();
	return 0;
}

int setup_pipeline(const struct options *options, struct host_settings settings,
		   struct pipeline **ret, char **why)
{
	return names_prepare(options, &settings.names, why) ?: pipeline_create(&settings, ret, why);
}

#include "daemon/cli/setup.h"

#include <curl/curl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/log.h"
#include "daemon/processes/census.h"
#include "daemon/sampling/host.h"

#define DEFAULT_STATE_DIR "/var/lib/lsprofd"
#define MAX_SEARCH_INTERVAL (30 * SECOND)
#define DOWNLOAD_PATIENCE (5 * SECOND)

#define DAEMON_FREQUENCY 19
#define SNAPSHOT_FREQUENCY 97

/* A command gets the highest of these that keeps the whole host within this many samples a second.
 */
#define COMMAND_SAMPLE_RATE 16000

static int ids_check(struct u32_vector *ids, bool are_processes)
{
	vector_foreach(id, ids) {
		uint32_t process = census_process_of(*id);

		if (!process)
			return fail(EXIT_FAILED, "no %s has the id %u; look it up with ps%s",
				    are_processes ? "process" : "thread", *id,
				    are_processes ? "" : " -eL");
		if (are_processes)
			*id = process;
	}
	return 0;
}

int setup_check(struct options *options)
{
	_cleanup_(freep) char *obstacle = host_obstacle(options->allow_unsafe_kernel);
	int status;

	if (obstacle)
		return fail(EXIT_UNFIT_HOST, "%s", obstacle);
	status = ids_check(&options->selection.pids, true) ?:
			 ids_check(&options->selection.tids, false);
	if (!status && host_shortcoming())
		log_line("%s", host_shortcoming());
	return status;
}

/* Primes, so that sampling keeps in step with no timer of the program's. */
static uint64_t default_frequency(const struct options *options)
{
	static const uint64_t for_commands[] = { 997, 499, 251 };
	size_t cpus = sysconf(_SC_NPROCESSORS_ONLN);

	if (options->mode == MODE_DAEMON)
		return DAEMON_FREQUENCY;
	if (options->command && !options->all && selection_is_everything(&options->selection))
		for (size_t i = 0; i < ARRAY_SIZE(for_commands); i++)
			if (for_commands[i] * cpus <= COMMAND_SAMPLE_RATE)
				return for_commands[i];
	return SNAPSHOT_FREQUENCY;
}

int setup_profiler(const struct options *options, struct profiler_settings *ret)
{
	uint64_t wanted = options->frequency ?: default_frequency(options),
		 most = host_max_frequency();
	size_t cpus = sampler_possible_cpus();

	if (options->memory_limit && options->memory_limit < budget_smallest(cpus))
		return fail(EXIT_USAGE,
			    "--memory-limit is too low for %zu CPUs; give at least %zuM", cpus,
			    (budget_smallest(cpus) + MIB - 1) / MIB);
	if (options->frequency > most)
		log_line(
			"sampling at %lu Hz, the most that kernel.perf_event_max_sample_rate allows",
			most);
	*ret = (struct profiler_settings){ .frequency = MIN(wanted, most),
					   .kernel_stacks = !options->no_kernel,
					   .budget = budget_divide(options->memory_limit, cpus),
					   .helper_memory_limit = options->helper_memory_limit,
					   .selection = &options->selection,
					   .labels = &options->labels };
	return 0;
}

char *setup_cache_path(const struct options *options)
{
	return xasprintf("%s/cache", options->state_dir ?: DEFAULT_STATE_DIR);
}

/* Without a cache, names only cost more, so that alone is no reason to stop. */
int setup_names(const struct options *options, struct name_settings *ret)
{
	_cleanup_(freep) char *path = setup_cache_path(options);
	bool is_daemon = options->mode == MODE_DAEMON, downloads = options->debuginfod_urls.count;
	int err = 0;

	*ret = (struct name_settings){
		.addresses_only = options->no_symbolize,
		.style = options->demangling,
		.debug_folders = options->debug_folders,
		.debuginfod_urls = options->debuginfod_urls,
		.search_interval = MIN(2 * options->interval, MAX_SEARCH_INTERVAL),
		.download_patience = is_daemon ? 0 : DOWNLOAD_PATIENCE,
	};
	if (is_daemon || options->state_dir || downloads)
		err = cache_folder_create(path, options->cache_size, &ret->cache);
	if (err)
		log_line(
			"cannot use %s%s: %s; give --state-dir a folder that only this user can write to",
			path, downloads ? "" : ", so names are not kept", error_text(err));
	if (downloads && !err)
		curl_global_init(CURL_GLOBAL_DEFAULT);
	return err && downloads ? EXIT_FAILED : 0;
}

int setup_pusher(const struct options *options, const struct budget *budget, struct pusher **ret)
{
	struct pusher_settings settings = { .url = options->url,
					    .plan = { options->labels, options->series_labels },
					    .queue_limit = budget->push_queue,
					    .max_age = options->push_max_age,
					    .is_quiet = options->mode == MODE_SNAPSHOT };
	int err = pusher_create(&settings, ret);

	return err ? fail(EXIT_FAILED, "cannot start a thread: %s; raise the limit on processes",
			  error_text(err)) :
		     0;
}

#include "daemon/host/host.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "daemon/common/log.h"
#include "daemon/host/processes/census.h"
#include "daemon/host/processes/events.h"
#include "daemon/host/processes/publish.h"
#include "daemon/host/processes/reap.h"
#include "daemon/kernel/prerequisites.h"
#include "daemon/kernel/programs.h"

/* Backups of files may take this part of the readers' memory limit, beside it. */
#define BACKUP_SHARE 8

static void file_parts_connect(struct host *host)
{
	host->failures.counters = &host->counters;
	host->mappings = (struct mappings){
		.files = &host->files,
		.inspector = &host->inspector,
		.failures = &host->failures,
		.counters = &host->counters,
		.remap_checker = { .inspector = &host->inspector, .timeline = &host->timeline },
		.backups = { .descriptors = &host->files.descriptors,
			     .memory_limit = host->settings.helper_memory_limit / BACKUP_SHARE },
		.last_new_file_at = clock_now()
	};
	host->tables = (struct tables){ .files = &host->files,
					.mappings = &host->mappings,
					.helper = &host->inspector.helper,
					.failures = &host->failures,
					.counters = &host->counters,
					.cache = host->settings.names.cache };
	host->debug_finder = (struct debug_finder){ .settings = &host->settings.names,
						    .descriptors = &host->files.descriptors,
						    .inspector = &host->inspector,
						    .failures = &host->failures,
						    .counters = &host->counters };
}

static void process_parts_connect(struct host *host)
{
	const struct host_settings *settings = &host->settings;

	host->processes =
		(struct processes){ .by_pid = HASHMAP_INIT(uint32_t),
				    .memory_limit = settings->budget.processes,
				    .mappings = &host->mappings,
				    .tables = &host->tables,
				    .runtimes = &host->runtimes,
				    .inspector = &host->inspector,
				    .timeline = &host->timeline,
				    .counters = &host->counters,
				    .rules = settings->rules,
				    .fixed_labels = settings->labels,
				    .needs_commands = rules_need_commands(settings->rules),
				    .reads_labels = settings->reads_labels,
				    .cgroups = { .sets = HASHMAP_INIT(uint64_t),
						 .opener.helper = &host->inspector.helper } };
	host->jits = (struct jits){ .by_key = HASHMAP_INIT(struct jit_key),
				    .names_limit = settings->budget.jit_names,
				    .files = &host->files,
				    .inspector = &host->inspector,
				    .failures = &host->failures };
	host->kernel_code.needs_reload = true;
}

static int workers_start(struct host *host)
{
	int notify_fd = host->notify_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), err;

	host->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (host->epoll < 0 || notify_fd < 0)
		return -errno;
	err = files_init(&host->files, &host->inspector, &host->tables.arena,
			 host->settings.budget.names);
	err = err   ?:
		      inspector_init(&host->inspector, host->settings.helper_memory_limit,
				     notify_fd);
	err = err ?: tables_start(&host->tables, notify_fd);
	err = err ?: debug_finder_start(&host->debug_finder, notify_fd);
	err = err   ?:
		      worker_create("lsprofd-labels", 1, notify_fd,
				    &host->processes.cgroups.lookup_worker);
	err = err ?: io_watch_edges(host->epoll, notify_fd);
	err = err ?: io_watch_edges(host->epoll, host->files.mount_users.exits);
	return err ?: io_watch_edges(host->epoll, host->settings.wake_fd);
}

static int maps_start(struct host *host)
{
	int err = host_maps_create(host->settings.budget.tables, &host->maps);
	const struct host_maps *maps = host->maps;

	if (err)
		return err;
	host->first_map_memory = host_maps_measure(maps);
	host->processes.maps = maps;
	host->runtimes = (struct runtimes){
		.definitions = { .memory_limit = host->settings.budget.definitions,
				 .counters = &host->counters,
				 .defined = maps->defined },
		.counters = &host->counters,
		.maps = maps,
	};
	arena_init(&host->tables.arena, (struct page_source){ maps->pages, maps->page_count },
		   maps->rules);
	host->slabs = (struct slabs){ .arena = &host->tables.arena,
				      .maps = maps,
				      .inspector = &host->inspector,
				      .counters = &host->counters };
	slabs_start(&host->slabs);
	return 0;
}

static int records_start(struct host *host)
{
	host->records = (struct records){ .buffer_size = host->settings.budget.perf_buffer,
					  .clock_offset = host->maps->clock_offset,
					  .keeper = host->settings.timer_keeper,
					  .epoll = host->epoll };
	return records_open(&host->records, sampler_possible_cpus());
}

int host_init(struct host *host, const struct host_settings *settings, char **why)
{
	const char *step = "load the BPF programs";
	int err;

	host->settings = *settings;
	file_parts_connect(host);
	process_parts_connect(host);
	err = workers_start(host);
	if (err) {
		*why = xasprintf(
			"cannot start helpers: %s; check the limits on files and processes",
			error_text(err));
		return EXIT_FAILED;
	}
	err = maps_start(host);
	if (!err) {
		step = "open perf events";
		err = records_start(host);
	}
	if (err)
		*why = host_explain(step, err);
	return err ? EXIT_UNFIT_HOST : 0;
}

void host_cancel_jobs(struct host *host)
{
	host->inspector.helper.deadline = 0;
	debug_finder_cancel_jobs(&host->debug_finder);
	tables_cancel_jobs(&host->tables);
	inspector_cancel_jobs(&host->inspector);
	/* The results of scans hold what they are of. */
	timeline_sort(&host->timeline);
	for (struct event *event; (event = timeline_next(&host->timeline, NEVER));)
		if (event->type == EVENT_SCAN || event->type == EVENT_REMAP_CHECK)
			processes_apply(&host->processes, event);
}

void host_deinit(struct host *host)
{
	records_close(&host->records);
	timeline_deinit(&host->timeline);
	processes_deinit(&host->processes);
	runtimes_deinit(&host->runtimes);
	jits_deinit(&host->jits);
	kernel_code_deinit(&host->kernel_code);
	vector_free(&host->oom_victims);
	backups_deinit(&host->mappings.backups);
	sources_sweep(&host->mappings);
	files_deinit(&host->files);
	tables_deinit(&host->tables);
	slabs_deinit(&host->slabs);
	failures_deinit(&host->failures);
	inspector_deinit(&host->inspector);
	cache_folder_destroy(host->settings.names.cache);
	host_maps_destroy(host->maps);
	closep(&host->notify_fd);
	closep(&host->epoll);
}

void host_finish_jobs(struct host *host)
{
	inspector_finish_jobs(&host->inspector);
	while (!tables_finish_jobs(&host->tables))
		processes_unpublish_evicted(&host->processes);
	debug_finder_finish_jobs(&host->debug_finder);
	worker_finish(host->processes.cgroups.lookup_worker);
}

void host_apply(struct host *host, const struct event *event)
{
	if (event->type == EVENT_EXEC)
		mount_users_forget(&host->files.mount_users, event->pid);
	if (event->type == EVENT_GAP)
		kernel_code_forget(&host->kernel_code);
	if (event->type == EVENT_KERNEL_CODE)
		kernel_code_apply(&host->kernel_code, event, &host->files.serials);
	else
		processes_apply(&host->processes, event);
}

void host_end_turn(struct host *host)
{
	host->runtimes.definitions.has_rotated = false;
	processes_publish(&host->processes);
	if (tables_have_outdated(&host->tables)) {
		processes_publish_outdated(&host->processes);
		tables_release_outdated(&host->tables);
	}
	processes_reap(&host->processes, host->horizon);
	mount_users_update(&host->files.mount_users);
}

void host_periodic(struct host *host, uint64_t now)
{
	records_periodic(&host->records, &host->timeline);
	census_periodic(&host->processes, host->horizon);
	processes_periodic(&host->processes, host->horizon);
	backups_periodic(&host->mappings.backups, now);
	reader_pool_expire(&host->inspector.warm_readers, now);
	files_periodic(&host->files, now);
	slabs_periodic(&host->slabs, now);
	jits_periodic(&host->jits);
	definitions_periodic(&host->runtimes.definitions, now);
}

uint64_t host_map_memory(const struct host *host)
{
	return host->first_map_memory +
	       (uint64_t)(host->tables.arena.backed - SLAB_PAGES) * TABLE_PAGE_SIZE;
}

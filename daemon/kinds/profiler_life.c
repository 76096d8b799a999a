/* Makes a profiler and its parts, and takes them down. */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "daemon/common/log.h"
#include "daemon/host/processes/census.h"
#include "daemon/host/processes/publish.h"
#include "daemon/kinds/profiler_state.h"
#include "daemon/kernel/prerequisites.h"

static int loop_open(struct profiler *profiler)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int err;

	profiler->epoll = epoll_create1(EPOLL_CLOEXEC);
	profiler->notify_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (profiler->epoll < 0 || profiler->notify_fd < 0 ||
	    epoll_ctl(profiler->epoll, EPOLL_CTL_ADD, profiler->notify_fd, &event) ||
	    epoll_ctl(profiler->epoll, EPOLL_CTL_ADD, profiler->settings.wake_fd, &event))
		return -errno;
	profiler->files.budget = &profiler->settings.budget;
	profiler->files.settings = &profiler->settings.names;
	profiler->files.counters = &profiler->counters;
	profiler->files.unpublish_evicted = processes_unpublish_evicted;
	profiler->files.context = &profiler->processes;
	err = files_init(&profiler->files, profiler->settings.helper_memory_limit,
			 profiler->notify_fd);
	if (!err &&
	    epoll_ctl(profiler->epoll, EPOLL_CTL_ADD, profiler->files.mount_users.exits, &event))
		return -errno;
	return err   ?:
		       worker_create("lsprofd-labels", 1, profiler->notify_fd,
				     &profiler->processes.cgroups.looking_up);
}

static void piece_take(void *context, uint32_t slot, const struct function_piece *piece)
{
	definitions_take(context, slot, piece);
}

static int sampler_open(struct profiler *profiler, struct sampler_config config, char **why)
{
	struct sampler_settings settings = { &profiler->settings.budget,
					     config,
					     profiler->epoll,
					     profiler->settings.timer_keeper,
					     { piece_take, &profiler->runtimes.definitions } };
	struct worker *looking_up = profiler->processes.cgroups.looking_up;
	const struct shared_maps *maps;
	const char *step;
	int err = sampler_create(&settings, &profiler->sampler, &step);

	if (err) {
		*why = host_explain(step, err);
		return EXIT_UNFIT_HOST;
	}
	maps = sampler_maps(profiler->sampler);
	arena_init(&profiler->files.arena, (struct page_source){ maps->pages, maps->page_count },
		   maps->rules);
	slabs_init(&profiler->slabs, &profiler->files, maps);
	profiler->runtimes =
		(struct runtimes){ .definitions = { .memory_limit =
							    profiler->settings.budget.definitions,
						    .counters = &profiler->counters,
						    .defined = maps->defined },
				   .files = &profiler->files,
				   .maps = maps };
	profiler->processes =
		(struct processes){ .by_pid = HASHMAP_INIT(uint32_t),
				    .files = &profiler->files,
				    .runtimes = &profiler->runtimes,
				    .cgroups = { HASHMAP_INIT(uint64_t), maps->verdicts,
						 .looking_up = looking_up },
				    .selection = profiler->settings.selection,
				    .rules = profiler->settings.rules,
				    .fixed_labels = profiler->settings.labels,
				    .reads_labels = profiler->settings.reads_labels,
				    .needs_commands = rules_need_commands(profiler->settings.rules),
				    .maps = maps,
				    .timeline = &profiler->timeline };
	profiler->wall = (struct wall){ maps, &profiler->runtimes.definitions,
					profiler->settings.budget.sleepers, .stop = NEVER };
	profiler->heap = (struct heap){ maps, &profiler->counters,
					.keeps_leaks = profiler->settings.keeps_leaks };
	return 0;
}

static int sampling_start(struct profiler *profiler, char **why)
{
	int err;

	profiler->walker = (struct walker){
		&profiler->processes,
		&profiler->jits,
		window_create(&profiler->window_settings),
		.reserved_keys = profiler->settings.reserved_keys,
		.wall = &profiler->wall,
		.piece_taker = { piece_take, &profiler->runtimes.definitions },
		.seed = hash_jitter(UINT64_MAX),
	};
	profiler->name_at = clock_now() + NAMING_INTERVAL;
	err = sampler_start(profiler->sampler);
	if (!err && profiler->settings.kind == KIND_WALL) {
		profiler->wall.start = profiler->walker.window->started = clock_now();
		err = wall_start(&profiler->wall, &profiler->timeline);
	}
	profiler->start_time = profiler->walker.window->started;
	if (err)
		*why = host_explain("attach the BPF programs", err);
	return err ? EXIT_UNFIT_HOST : 0;
}

int profiler_create(const struct profiler_settings *settings, struct profiler **ret, char **why)
{
	_cleanup_(profiler_destroyp) struct profiler *profiler = NEW(struct profiler);
	bool kernel_is_hidden = settings->kernel_stacks && !kallsyms_is_readable();
	struct sampler_config config = { .period = SECOND / settings->frequency,
					 .is_wall = settings->kind == KIND_WALL,
					 .is_heap = settings->kind == KIND_HEAP,
					 .kernel_stacks =
						 settings->kernel_stacks && !kernel_is_hidden };
	int err;

	profiler->settings = *settings;
	if (settings->kind == KIND_CPU)
		budget_fit_ring(&profiler->settings.budget,
				settings->frequency * sampler_possible_cpus());
	profiler->epoll = profiler->notify_fd = -1;
	labelling_make(settings->rules, settings->labels,
		       (struct facts){ { [FACT_SERVICE] = OTHER_SERVICE } },
		       &(struct command_matches){}, &profiler->other_labels);
	profiler->window_settings =
		(struct window_settings){ settings->kind,
					  config.is_heap ? settings->heap_interval : config.period,
					  settings->budget.window,
					  kernel_is_hidden,
					  &profiler->other_labels.labels,
					  &profiler->counters,
					  &profiler->files,
					  &profiler->kernel_code,
					  settings->keeps_moments };
	profiler->extra_settings = profiler->window_settings;
	profiler->extra_settings.memory_limit = settings->budget.extra_window;
	profiler->extra_settings.counters = &profiler->extra_counters;
	profiler->max_kernel_depth = host_max_kernel_depth();
	profiler->jits = (struct jits){ HASHMAP_INIT(struct jit_key), &profiler->files };
	profiler->kernel_code.needs_reload = true;
	profiler->namer = (struct namer){ &profiler->files, &profiler->jits,
					  .kernel_code = &profiler->kernel_code };
	namer_periodic(&profiler->namer);
	profiler->stop_time = NEVER;
	err = loop_open(profiler);
	if (err) {
		*why = xasprintf(
			"cannot start helpers: %s; check the limits on files and processes",
			error_text(err));
		return EXIT_FAILED;
	}
	selection_configure(settings->selection, &config);
	err = sampler_open(profiler, config, why);
	if (err)
		return err;

	census_choose_ids(settings->selection, settings->command,
			  sampler_maps(profiler->sampler)->chosen);
	err = sampling_start(profiler, why);
	if (err)
		return err;
	if (config.by_name)
		census_choose_names(&profiler->processes);
	*ret = TAKE_PTR(profiler);
	return 0;
}

void profiler_destroy(struct profiler *profiler)
{
	if (!profiler)
		return;
	profiler->stop_time = 0;
	files_cancel_jobs(&profiler->files);
	timeline_advance(&profiler->timeline, NEVER, profiler_handle_event, profiler);
	if (profiler->walker.window)
		vector_push(&profiler->closed, profiler->walker.window);
	vector_foreach(walk, &profiler->waiting)
		walk_abandon(&profiler->walker, walk);
	extra_foreach(extra, profiler)
		vector_push(&profiler->closed, *extra);
	vector_foreach(window, &profiler->closed)
		profile_destroy(window_finish(*window));
	vector_free(&profiler->waiting);
	vector_free(&profiler->closed);
	timeline_deinit(&profiler->timeline);
	wall_deinit(&profiler->wall);
	heap_deinit(&profiler->heap);
	processes_deinit(&profiler->processes);
	runtimes_deinit(&profiler->runtimes);
	labelling_deinit(&profiler->other_labels);
	jits_deinit(&profiler->jits);
	kernel_code_deinit(&profiler->kernel_code);
	sources_sweep(&profiler->files);
	files_deinit(&profiler->files);
	namer_deinit(&profiler->namer);
	slabs_deinit(&profiler->slabs);
	cache_folder_destroy(profiler->settings.names.cache);
	sampler_destroy(profiler->sampler);
	closep(&profiler->notify_fd);
	closep(&profiler->epoll);
	free(profiler);
}

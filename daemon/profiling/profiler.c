#include "daemon/profiling/profiler.h"

#include <errno.h>
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/log.h"
#include "daemon/processes/census.h"
#include "daemon/processes/publish.h"
#include "daemon/profiling/naming.h"
#include "daemon/profiling/walk.h"
#include "daemon/sampling/host.h"

#define IDLE_DRAIN_INTERVAL (500 * MILLISECOND)
#define ORDERING_WAIT (3 * MILLISECOND)
#define TEND_INTERVAL SECOND

/* Descriptors are closed this often, so that a long snapshot keeps no file system busy. */
#define NAMING_INTERVAL (15 * SECOND)

/* A reader is given up before this, so it is only a backstop. */
#define MAX_WAIT (30 * SECOND)

#define MAX_CLOSED_WINDOWS 4

struct profiler {
	struct profiler_settings settings;
	struct window_settings window_settings, extra_settings;
	struct labelling other_labels;
	struct counters counters, extra_counters;
	int epoll;
	int notify_fd;
	uint32_t max_kernel_depth;

	struct sampler *sampler;
	struct timeline timeline;
	struct files files;
	struct processes processes;
	struct runtimes runtimes;
	struct jits jits;
	struct kernel_code kernel_code;
	struct namer namer;

	struct walker walker; /* has the open window */
	VECTOR(struct walk) waiting;
	size_t waiting_memory;
	VECTOR(struct window *) closed;

	uint64_t lost;
	uint64_t last_copy_time;
	uint64_t tend_at;
	uint64_t name_at;
	uint64_t start_time;
	uint64_t stop_time;
};

#define extra_foreach(extra, profiler)                                           \
	for (struct window * *(extra) = (profiler)->walker.extras;               \
	     (extra) < (profiler)->walker.extras + MAX_EXTRA_WINDOWS; (extra)++) \
		if (*(extra))

/* Without the middle of the stack, the user frames would seem to have called the last frame. */
static void kernel_depth_check(const struct profiler *profiler, struct sample *sample)
{
	if (sample->record.kernel_depth < profiler->max_kernel_depth)
		return;
	sample->frames.count = sample->record.kernel_depth;
	sample->record.stop = STOP_KERNEL_TOO_DEEP;
	sample->interpreted_end.stop = STOP_NONE;
}

static void sample_take(struct profiler *profiler, struct sample *sample)
{
	struct walk walk;

	if (sample->record.stop == STOP_NEED_TABLE)
		profiler->last_copy_time = sample->record.header.time;
	kernel_depth_check(profiler, sample);
	walk = walk_begin(&profiler->walker, sample);
	if (walk_advance(&profiler->walker, &walk))
		return;

	/* Rather than the whole sample, its copy goes: then it still gets its leaf's name. */
	if (profiler->waiting_memory > profiler->settings.budget.waiting_samples / 8 * 7)
		walk_drop_copy(&walk);
	if (profiler->waiting_memory > profiler->settings.budget.waiting_samples) {
		walk_abandon(&profiler->walker, &walk);
		return;
	}
	profiler->waiting_memory += walk.memory;
	vector_push(&profiler->waiting, walk);
}

static void kernel_code_change(struct profiler *profiler, const struct event *event)
{
	if (profiler->walker.window)
		namer_name_departed(profiler->walker.window, event);
	extra_foreach(extra, profiler)
		namer_name_departed(*extra, event);
	kernel_code_apply(&profiler->kernel_code, event, profiler->files.serials++);
}

static void event_handle(struct event *event, void *context)
{
	struct profiler *profiler = context;

	if (event->type == EVENT_EXEC && event->pid == profiler->settings.command)
		profiler->settings.command = 0;
	if (event->type == EVENT_KERNEL_CODE)
		kernel_code_change(profiler, event);
	else if (event->type != EVENT_SAMPLE)
		processes_apply(&profiler->processes, event);
	else if (event->time <= profiler->stop_time &&
		 (!profiler->settings.command ||
		  event->sample->record.pid != profiler->settings.command))
		sample_take(profiler, TAKE_PTR(event->sample));

	/* The record of the exec may be among those that were lost. */
	if (event->type == EVENT_GAP) {
		profiler->settings.command = 0;
		kernel_code_forget(&profiler->kernel_code);
	}
}

/* Takes up each waiting walk, and gives up those from before @oldest. */
static void waiting_advance(struct profiler *profiler, uint64_t oldest)
{
	size_t kept = 0;

	vector_foreach(walk, &profiler->waiting) {
		bool is_late = walk->sample->record.header.time < oldest;

		profiler->waiting_memory -= walk->memory;
		if (walk_advance(&profiler->walker, walk))
			continue;
		if (is_late) {
			walk_abandon(&profiler->walker, walk);
			continue;
		}
		profiler->waiting_memory += walk->memory;
		profiler->waiting.items[kept++] = *walk;
	}
	profiler->waiting.count = kept;
}

static void lost_collect(struct profiler *profiler)
{
	uint64_t lost = sampler_count(profiler->sampler, &profiler->counters);

	if (profiler->stop_time == NEVER)
		window_add_lost(profiler->walker.window, lost - profiler->lost);
	extra_foreach(extra, profiler)
		if (window_is_open(*extra))
			window_add_lost(*extra, lost - profiler->lost);
	profiler->lost = lost;
}

/* Files are closed once their locations are named. */
static void extras_name_files(struct profiler *profiler)
{
	extra_foreach(extra, profiler) {
		namer_name_jits(&profiler->namer, *extra);
		namer_name_files(&profiler->namer, *extra);
	}
}

static void tend(struct profiler *profiler, uint64_t now)
{
	profiler->tend_at = now + TEND_INTERVAL;
	lost_collect(profiler);
	sampler_tend(profiler->sampler, &profiler->timeline);
	processes_tend(&profiler->processes, profiler->walker.horizon);
	files_tend(&profiler->files);
	jits_tend(&profiler->jits);
	namer_tend(&profiler->namer);
	/* A module may not be there for long. */
	extra_foreach(extra, profiler)
		(*extra)->kernel_is_due |= profiler->kernel_code.was_sampled_outside;
	if (profiler->kernel_code.was_sampled_outside)
		namer_name_kernel(&profiler->namer, profiler->walker.window);
	if (now >= profiler->name_at) {
		namer_name_jits(&profiler->namer, profiler->walker.window);
		namer_name_files(&profiler->namer, profiler->walker.window);
		extras_name_files(profiler);
		profiler->name_at = now + NAMING_INTERVAL;
	}
	files_close_idle(&profiler->files, now - MIN(now, NAMING_INTERVAL));
}

static void closed_name(struct profiler *profiler, struct window *window)
{
	namer_name_kernel(&profiler->namer, window);
	namer_name_files(&profiler->namer, window);
	namer_name_jits(&profiler->namer, window);
}

static void naming_advance(struct profiler *profiler)
{
	vector_foreach(window, &profiler->closed)
		closed_name(profiler, *window);
	extra_foreach(extra, profiler) {
		if ((*extra)->closed)
			closed_name(profiler, *extra);
		else if ((*extra)->kernel_is_due && (*extra)->unnamed_in_kernel.count)
			namer_name_kernel(&profiler->namer, *extra);
		(*extra)->kernel_is_due &= (*extra)->unnamed_in_kernel.count != 0;
	}
}

/* It comes after the waiting walks have had their turn, so a file that has just opened is held. */
static void descriptors_reclaim(struct profiler *profiler)
{
	if (files_can_open(&profiler->files))
		return;
	files_close_idle(&profiler->files, NEVER);
	/* A job or two may be long at some large file, and must not keep all the others open. */
	if (worker_backlog(profiler->files.naming) <= 2) {
		namer_name_files(&profiler->namer, profiler->walker.window);
		extras_name_files(profiler);
	}
}

static void events_wait(struct profiler *profiler, uint64_t deadline)
{
	struct epoll_event events[16];
	eventfd_t count;

	epoll_wait(profiler->epoll, events, ARRAY_SIZE(events), clock_timeout_ms(deadline));
	eventfd_read(profiler->notify_fd, &count);
}

/* The kernel side wakes nobody for a copy that closely follows another. */
static uint64_t next_drain(const struct profiler *profiler, uint64_t now)
{
	if (now - profiler->last_copy_time < 2UL * COPY_WAKE_GAP_NS)
		return now + COPY_WAKE_GAP_NS;
	if (timeline_is_urgent(&profiler->timeline))
		return now + ORDERING_WAIT;
	return now + (profiler->waiting.count ? IDLE_DRAIN_INTERVAL / 10 : IDLE_DRAIN_INTERVAL);
}

void profiler_turn(struct profiler *profiler, uint64_t deadline)
{
	uint64_t now = clock_now(), horizon;

	events_wait(profiler, MIN(deadline, next_drain(profiler, now)));
	files_finish_jobs(&profiler->files);
	worker_finish(profiler->processes.cgroups.looking_up);
	naming_advance(profiler);
	now = clock_now();
	horizon = sampler_drain(profiler->sampler, &profiler->timeline);
	profiler->walker.horizon = MAX(profiler->walker.horizon, horizon);
	timeline_advance(&profiler->timeline, profiler->walker.horizon, event_handle, profiler);
	waiting_advance(profiler, now - MIN(now, MAX_WAIT));
	profiler->runtimes.definitions.has_rotated = false;
	descriptors_reclaim(profiler);
	processes_publish(&profiler->processes);
	if (now >= profiler->tend_at)
		tend(profiler, now);
}

bool profiler_window_is_full(const struct profiler *profiler)
{
	return window_memory(profiler->walker.window) > profiler->window_settings.memory_limit / 4;
}

static void window_replace(struct profiler *profiler, uint64_t time)
{
	struct window *window = profiler->walker.window;

	window_close(window, time);
	series_keys_note(window->profile, profiler->settings.series_keys);
	vector_push(&profiler->closed, window);
	profiler->walker.window = window_create(&profiler->window_settings);
	profiler->name_at = clock_now() + 2 * NAMING_INTERVAL;
	naming_advance(profiler);
	extras_name_files(profiler);
}

void profiler_close_window(struct profiler *profiler)
{
	lost_collect(profiler);
	if (profiler->closed.count < MAX_CLOSED_WINDOWS)
		window_replace(profiler, clock_now());
}

static bool all_are_named(struct profiler *profiler)
{
	extra_foreach(extra, profiler)
		if (!window_is_named(*extra))
			return false;
	vector_foreach(window, &profiler->closed)
		if (!window_is_named(*window))
			return false;
	return true;
}

static void downloads_await(struct profiler *profiler, uint64_t deadline)
{
	const struct files *files = &profiler->files;

	while (files->downloading && clock_now() < deadline &&
	       (worker_backlog(files->downloading) || worker_backlog(files->searching)))
		profiler_turn(profiler, deadline);
}

/* The records go on meanwhile: a scan of a process's mappings is checked against them. */
void profiler_stop(struct profiler *profiler, uint64_t time, uint64_t patience)
{
	uint64_t now = clock_now(), halfway = now + patience / 2;

	lost_collect(profiler);
	profiler->stop_time = time;
	profiler->files.helper.hurry_at = now + patience / 3 * 2;
	profiler->files.helper.deadline = now + patience;
	while ((profiler->walker.horizon < now || profiler->waiting.count) && clock_now() < halfway)
		profiler_turn(profiler, clock_now() + ORDERING_WAIT);
	waiting_advance(profiler, NEVER);
	downloads_await(profiler, now + profiler->settings.names.download_patience);
	profiler->files.debuginfod.is_stopping = true;
	extra_foreach(extra, profiler)
		if (window_is_open(*extra))
			window_close(*extra, time);
	window_replace(profiler, time);

	/* Past the helper's deadline, every job ends at once. */
	while (!all_are_named(profiler))
		profiler_turn(profiler, NEVER);
}

struct profile *profiler_take(struct profiler *profiler)
{
	struct window *window = profiler->closed.count ? profiler->closed.items[0] : NULL;

	if (!window || !window_is_named(window))
		return NULL;
	vector_remove(&profiler->closed, 0, 1);
	files_close_idle(&profiler->files, NEVER);
	malloc_trim(0);
	return window_finish(window);
}

void profiler_open_extra(struct profiler *profiler, size_t slot)
{
	lost_collect(profiler);
	profiler->walker.extras[slot] = window_create(&profiler->extra_settings);
}

void profiler_close_extra(struct profiler *profiler, size_t slot)
{
	lost_collect(profiler);
	window_close(profiler->walker.extras[slot], clock_now());
	naming_advance(profiler);
}

struct profile *profiler_take_extra(struct profiler *profiler, size_t slot)
{
	struct window **extra = &profiler->walker.extras[slot];

	if (!*extra || window_is_open(*extra) || !window_is_named(*extra))
		return NULL;
	return window_finish(TAKE_PTR(*extra));
}

const struct counters *profiler_counters(const struct profiler *profiler)
{
	return &profiler->counters;
}

uint64_t profiler_start_time(const struct profiler *profiler)
{
	return profiler->start_time;
}

struct sampler_health profiler_health(const struct profiler *profiler)
{
	return sampler_health(profiler->sampler);
}

static int loop_open(struct profiler *profiler)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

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
	return files_init(&profiler->files, profiler->settings.helper_memory_limit, profiler->notify_fd) ?:
		       worker_create("lsprofd-labels", 1, profiler->notify_fd,
				     &profiler->processes.cgroups.looking_up);
}

static void piece_take(void *context, uint32_t cpu, const struct function_piece *piece)
{
	definitions_take(context, cpu, piece);
}

static int sampler_open(struct profiler *profiler, struct sampler_config config, char **why)
{
	struct sampler_settings settings = { profiler->window_settings.period,
					     &profiler->settings.budget,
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
				    .needs_commands = rules_need_commands(profiler->settings.rules),
				    .maps = maps,
				    .timeline = &profiler->timeline };
	return 0;
}

int profiler_create(const struct profiler_settings *settings, struct profiler **ret, char **why)
{
	_cleanup_(profiler_destroyp) struct profiler *profiler = NEW(struct profiler);
	bool kernel_is_hidden = settings->kernel_stacks && !kallsyms_is_readable();
	struct sampler_config config = { .kernel_stacks =
						 settings->kernel_stacks && !kernel_is_hidden };
	int err;

	profiler->settings = *settings;
	profiler->epoll = profiler->notify_fd = -1;
	labelling_make(settings->rules, settings->labels,
		       (struct facts){ { [FACT_SERVICE] = OTHER_SERVICE } },
		       &(struct command_matches){}, &profiler->other_labels);
	profiler->window_settings = (struct window_settings){
		SECOND / settings->frequency,	settings->budget.window, kernel_is_hidden,
		&profiler->other_labels.labels, &profiler->counters,	 &profiler->files,
		&profiler->kernel_code,		settings->keeps_moments
	};
	profiler->extra_settings = profiler->window_settings;
	profiler->extra_settings.memory_limit = settings->budget.extra_window;
	profiler->extra_settings.counters = &profiler->extra_counters;
	profiler->max_kernel_depth = host_max_kernel_depth();
	profiler->jits = (struct jits){ HASHMAP_INIT(struct jit_key), &profiler->files };
	profiler->kernel_code.needs_reload = true;
	profiler->namer = (struct namer){ &profiler->files, &profiler->jits,
					  .kernel_code = &profiler->kernel_code };
	namer_tend(&profiler->namer);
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

	census_choose_ids(settings->selection, sampler_maps(profiler->sampler)->chosen);
	profiler->walker = (struct walker){ &profiler->processes, &profiler->jits,
					    .window = window_create(&profiler->window_settings) };
	profiler->name_at = clock_now() + NAMING_INTERVAL;
	profiler->start_time = profiler->walker.window->started;
	sampler_start(profiler->sampler);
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
	timeline_advance(&profiler->timeline, NEVER, event_handle, profiler);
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
	vector_free(&profiler->timeline.events);
	processes_deinit(&profiler->processes);
	runtimes_deinit(&profiler->runtimes);
	labelling_deinit(&profiler->other_labels);
	jits_deinit(&profiler->jits);
	kernel_code_deinit(&profiler->kernel_code);
	sources_sweep(&profiler->files);
	files_deinit(&profiler->files);
	kallsyms_deinit(&profiler->namer.kallsyms);
	cache_folder_destroy(profiler->settings.names.cache);
	sampler_destroy(profiler->sampler);
	closep(&profiler->notify_fd);
	closep(&profiler->epoll);
	free(profiler);
}

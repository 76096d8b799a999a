/* A profiler's loop: its turns, and the life of its windows. */
#include <malloc.h>
#include <sys/epoll.h>

#include "daemon/log.h"
#include "daemon/processes/census.h"
#include "daemon/processes/publish.h"
#include "daemon/profiling/profiler_state.h"

#define IDLE_DRAIN_INTERVAL (500 * MILLISECOND)
#define QUIET_EVENTS 8
#define ORDERING_WAIT (3 * MILLISECOND)
#define TEND_INTERVAL SECOND

/* Just over the periods of 97 and 19 Hz, so that a copy at each tick counts as a steady flow. */
#define COPY_GAP (12 * MILLISECOND)
#define CALM_COPY_GAP (60 * MILLISECOND)
#define CALM_AFTER (3 * SECOND)

/* Only a starved reader takes this long. */
#define MAX_WAIT (30 * SECOND)

#define MAX_CLOSED_WINDOWS 4

/* A file on a mount that can go stays open this long without a user, for a command's next run. */
#define MOUNT_GRACE (30 * MILLISECOND)
#define MOUNT_POLL (10 * MILLISECOND)

/* A wait that has lasted less than this part of a window is left to the next. */
#define SHORTEST_SLEEP_DIVISOR 100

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

	walk_trim(&walk);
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

static bool sample_counts(struct profiler *profiler, struct sample *sample)
{
	if (profiler->settings.command && sample->record.pid == profiler->settings.command)
		return false;
	if (profiler->settings.kind == KIND_WALL && profiler->stop_time)
		return wall_take(&profiler->wall, sample);
	return sample->record.header.time <= profiler->stop_time;
}

void profiler_handle_event(struct event *event, void *context)
{
	struct profiler *profiler = context;

	if (event->type == EVENT_EXEC && event->pid == profiler->settings.command)
		profiler->settings.command = 0;
	if (event->type == EVENT_EXEC)
		mount_users_forget(&profiler->files, event->pid);
	if (event->type == EVENT_KERNEL_CODE)
		kernel_code_change(profiler, event);
	else if (event->type != EVENT_SAMPLE)
		processes_apply(&profiler->processes, event);
	else if (sample_counts(profiler, event->sample))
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
	struct lost_samples all = sampler_count(profiler->sampler, &profiler->counters);
	struct lost_samples lost = { all.samples - profiler->lost.samples,
				     all.weight - profiler->lost.weight,
				     all.part - profiler->lost.part };

	if (profiler->stop_time == NEVER)
		window_add_lost(profiler->walker.window, lost);
	extra_foreach(extra, profiler)
		if (window_is_open(*extra))
			window_add_lost(*extra, lost);
	profiler->lost = all;
}

/* Files are closed once their locations are named. */
static void extras_name_files(struct profiler *profiler)
{
	extra_foreach(extra, profiler) {
		namer_name_jits(&profiler->namer, *extra);
		namer_name_files(&profiler->namer, *extra);
	}
}

/* Up to this time, every sample is in its window. */
static uint64_t settled_time(const struct profiler *profiler)
{
	uint64_t time = profiler->walker.horizon;

	vector_foreach(walk, &profiler->waiting)
		time = MIN(time, walk->sample->record.header.time - 1);
	return time;
}

static void tables_watch(struct profiler *profiler)
{
	const struct counters *counters = &profiler->counters;

	if (profiler->has_warned || !(counters->waits_untracked || counters->allocations_untracked))
		return;
	profiler->has_warned = true;
	log_line(
		counters->waits_untracked ?
			"there are too many threads, so some have no idle time; raise --memory-limit" :
			"too many sampled allocations are in use, so some count as [not tracked] or not at all; raise --memory-limit or " HEAP_INTERVAL_VARIABLE);
}

static bool is_quiet(const struct profiler *profiler)
{
	return profiler->timeline.sequence - profiler->tended_events < QUIET_EVENTS;
}

static void tend(struct profiler *profiler, uint64_t now)
{
	if (profiler->settings.kind == KIND_HEAP && profiler->stop_time == NEVER)
		heap_tend(&profiler->heap, profiler->walker.window, settled_time(profiler));
	tables_watch(profiler);
	profiler->tend_at = now + TEND_INTERVAL;
	profiler->was_quiet = is_quiet(profiler);
	profiler->tended_events = profiler->timeline.sequence;
	lost_collect(profiler);
	sampler_tend(profiler->sampler, &profiler->timeline);
	census_tend(&profiler->processes, profiler->walker.horizon);
	processes_tend(&profiler->processes, profiler->walker.horizon);
	files_tend(&profiler->files);
	slabs_tend(&profiler->slabs, now);
	jits_tend(&profiler->jits);
	definitions_tend(&profiler->runtimes.definitions, now);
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

/* A profiler that is stopping has a deadline of its own. */
static void closed_advance(struct profiler *profiler, struct window **window)
{
	if (profiler->stop_time == NEVER && *window != profiler->walker.closing)
		namer_keep_deadlines(&profiler->namer, window, clock_now());
	closed_name(profiler, *window);
}

static void naming_advance(struct profiler *profiler)
{
	namer_free_abandoned(&profiler->namer);
	vector_foreach(window, &profiler->closed)
		closed_advance(profiler, window);
	extra_foreach(extra, profiler) {
		if ((*extra)->closed)
			closed_advance(profiler, extra);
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

static bool has_waiting_sample(const struct profiler *profiler, uint32_t pid)
{
	vector_foreach(walk, &profiler->waiting)
		if (walk->sample->record.pid == pid)
			return true;
	return false;
}

/* Whether every sample of a process that had exited by @time is in a window. */
static bool has_all_samples(const struct profiler *profiler, uint32_t pid, uint64_t time)
{
	return profiler->walker.horizon >= time + MOUNT_GRACE && !has_waiting_sample(profiler, pid);
}

static bool file_mounts_release(struct profiler *profiler)
{
	bool is_pending = false;

	vector_foreach(listed, &profiler->files.mount_users.files) {
		struct file *file = *listed;

		if (file->pin.users)
			continue;
		if (has_all_samples(profiler, file->pin.last_user, file->pin.used_at)) {
			if (file->holds)
				namer_name_file(&profiler->namer, profiler->walker.window, file);
			extra_foreach(extra, profiler)
				namer_name_file(&profiler->namer, *extra, file);
			if (!file->holds)
				files_close(&profiler->files, file);
		}
		/* A job that ends wakes the loop. */
		is_pending |= file->fd >= 0 && !file->name_jobs && !file->loading;
	}
	return is_pending;
}

static bool jit_mounts_release(struct profiler *profiler)
{
	bool is_pending = false;
	struct jit *jit;

	hashmap_foreach(jit, &profiler->jits.by_key) {
		if (!jit_pins_mount_alone(&profiler->jits, jit))
			continue;
		is_pending |= !jit->is_naming;
		if (!has_all_samples(profiler, jit->key.pid, jit->exited_at))
			continue;
		namer_name_jits(&profiler->namer, profiler->walker.window);
		extra_foreach(extra, profiler)
			namer_name_jits(&profiler->namer, *extra);
		if (!jit->holds)
			jit_close(&profiler->jits, jit);
	}
	return is_pending;
}

/*
 * Names and closes the files and perf maps that lsprofd alone keeps a mount busy with. Returns
 * whether any is still open.
 */
static bool mounts_release(struct profiler *profiler)
{
	bool has_files;

	mount_users_update(&profiler->files);
	has_files = file_mounts_release(profiler);
	return jit_mounts_release(profiler) || has_files;
}

static void events_wait(struct profiler *profiler, uint64_t deadline)
{
	struct epoll_event events[16];

	/* Each write to an edge-triggered eventfd wakes, so nobody reads it. */
	epoll_wait(profiler->epoll, events, ARRAY_SIZE(events), clock_timeout_ms(deadline));
}

/*
 * The kernel side wakes nobody for a copy that closely follows another. A file that is new may not
 * be there for long; while only old ones run, one look at each serves many processes.
 */
static uint64_t next_drain(const struct profiler *profiler)
{
	uint64_t now = clock_now();
	uint64_t gap = now - profiler->files.surprised_at < CALM_AFTER ? COPY_GAP : CALM_COPY_GAP;
	volatile uint64_t *told = sampler_maps(profiler->sampler)->copy_wake_gap;
	enum urgency urgency = timeline_urgency(&profiler->timeline);
	bool is_polled = urgency == URGENCY_NEXT_POLL ||
			 profiler->walker.horizon < profiler->last_copy_time + MAX(gap, *told);

	*told = gap;
	if (urgency == URGENCY_AT_ONCE ||
	    (profiler->walker.closing && profiler->walker.horizon < profiler->walker.closing_time))
		return now + ORDERING_WAIT;
	if (is_polled)
		return now + gap;
	if (profiler->waiting.count || profiler->closed.count ||
	    now - profiler->processes.searched_at < IDLE_DRAIN_INTERVAL)
		return now + IDLE_DRAIN_INTERVAL / 10;
	return now +
	       (profiler->was_quiet && is_quiet(profiler) ? TEND_INTERVAL : IDLE_DRAIN_INTERVAL);
}

void profiler_turn(struct profiler *profiler, uint64_t deadline)
{
	struct window *closing = profiler->walker.closing;
	uint64_t now, horizon;

	for (size_t i = 0; i < profiler->sharer_count; i++)
		deadline = MIN(deadline, profiler->sharers[i]->drain_at);
	events_wait(profiler, MIN(deadline, profiler->drain_at));
	for (size_t i = 0; i < profiler->sharer_count; i++)
		profiler_turn(profiler->sharers[i], 0);
	files_finish_jobs(&profiler->files);
	worker_finish(profiler->processes.cgroups.looking_up);
	naming_advance(profiler);
	now = clock_now();
	horizon = sampler_drain(profiler->sampler, &profiler->timeline);
	profiler->walker.horizon = MAX(profiler->walker.horizon, horizon);
	timeline_advance(&profiler->timeline, profiler->walker.horizon, profiler_handle_event,
			 profiler);
	waiting_advance(profiler, now - MIN(now, MAX_WAIT));
	profiler->runtimes.definitions.has_rotated = false;
	descriptors_reclaim(profiler);
	processes_publish(&profiler->processes);
	processes_bury(&profiler->processes, profiler->walker.horizon);
	if (now >= profiler->tend_at)
		tend(profiler, now);
	if (closing && settled_time(profiler) >= profiler->walker.closing_time) {
		profiler->walker.closing = NULL;
		closed_name(profiler, closing);
	}
	profiler->drain_at = next_drain(profiler);
	if (mounts_release(profiler))
		profiler->drain_at = MIN(profiler->drain_at, clock_now() + MOUNT_POLL);
}

void profiler_share_turns(struct profiler *stopping, struct profiler *other)
{
	epoll_ctl(stopping->epoll, EPOLL_CTL_ADD, other->epoll,
		  &(struct epoll_event){ .events = EPOLLIN });
	stopping->sharers[stopping->sharer_count++] = other;
}

int profiler_descriptor(const struct profiler *profiler)
{
	return profiler->epoll;
}

uint64_t profiler_next_turn(const struct profiler *profiler)
{
	return profiler->drain_at;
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

/* Takes note of what outlasts the open window: waits, or allocations. */
static void lasting_note(struct profiler *profiler, uint64_t time, uint64_t shortest_sleep)
{
	if (profiler->settings.kind == KIND_HEAP)
		heap_close(&profiler->heap, profiler->walker.window, time);
	if (profiler->settings.kind == KIND_WALL)
		wall_list_sleepers(&profiler->wall, shortest_sleep, &profiler->timeline);
}

/* A sample that is finished late still goes into the window of its own time. */
void profiler_close_window(struct profiler *profiler)
{
	struct window *window = profiler->walker.window;
	uint64_t now = clock_now();

	lost_collect(profiler);
	if (profiler->closed.count >= MAX_CLOSED_WINDOWS || profiler->walker.closing)
		return;
	lasting_note(profiler, now,
		     MAX(profiler->window_settings.period,
			 (now - window->started) / SHORTEST_SLEEP_DIVISOR));
	window_replace(profiler, clock_now());
	profiler->walker.closing = window;
	profiler->walker.closing_time = profiler->settings.kind == KIND_HEAP ? now : window->closed;
	profiler->drain_at = now + ORDERING_WAIT;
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
static void samples_await(struct profiler *profiler, uint64_t deadline)
{
	uint64_t now = clock_now();

	while ((profiler->walker.horizon < now || profiler->waiting.count) &&
	       clock_now() < deadline)
		profiler_turn(profiler, clock_now() + ORDERING_WAIT);
}

void profiler_stop(struct profiler *profiler, uint64_t time, uint64_t patience)
{
	uint64_t now = clock_now(), halfway = now + patience / 2;

	lost_collect(profiler);
	profiler->stop_time = profiler->wall.stop = time;
	lasting_note(profiler, time, 0);
	profiler->files.helper.hurry_at = now + patience / 3 * 2;
	profiler->files.helper.deadline = now + patience;
	samples_await(profiler, halfway);
	/* A sleeper that woke before it was read has sent a sample since. */
	if (profiler->settings.kind == KIND_WALL)
		samples_await(profiler, halfway);
	waiting_advance(profiler, NEVER);
	profiler->walker.closing = NULL;
	profiler->wall.stop = 0;
	tables_watch(profiler);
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

	if (!window || window == profiler->walker.closing || !window_is_named(window))
		return NULL;
	vector_remove(&profiler->closed, 0, 1);
	files_close_idle(&profiler->files, NEVER);
	malloc_trim(0);
	if (profiler->settings.kind == KIND_WALL)
		wall_even_out(window);
	return profiler->settings.kind == KIND_HEAP ? heap_finish(&profiler->heap, window) :
						      window_finish(window);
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

const uint64_t *profiler_chosen_ids(const struct profiler *profiler)
{
	return sampler_maps(profiler->sampler)->chosen;
}

size_t profiler_count_waiting(const struct profiler *profiler, uint64_t time)
{
	size_t count = 0;

	while (count < profiler->waiting.count &&
	       profiler->waiting.items[count].sample->record.header.time < time)
		count++;
	return count;
}

uint64_t profiler_start_time(const struct profiler *profiler)
{
	return profiler->start_time;
}

struct sampler_health profiler_health(const struct profiler *profiler)
{
	struct sampler_health health = sampler_health(profiler->sampler);

	health.map_bytes += (uint64_t)(profiler->files.arena.backed - SLAB_PAGES) * TABLE_PAGE_SIZE;
	return health;
}

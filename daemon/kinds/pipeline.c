#include "daemon/kinds/pipeline.h"

#include <sys/epoll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/common/log.h"
#include "daemon/kinds/mounts.h"
#include "symbolize/sandbox/cpu_gate.h"

#define IDLE_DRAIN_INTERVAL (500 * MILLISECOND)
#define QUIET_CHANGES 8
#define ORDERING_WAIT (3 * MILLISECOND)
#define PERIODIC_INTERVAL SECOND
#define MOUNT_POLL (10 * MILLISECOND)

/* Just over the periods of 97 and 19 Hz, so that a copy at each tick counts as a steady flow. */
#define COPY_GAP (12 * MILLISECOND)
#define CALM_COPY_GAP (60 * MILLISECOND)
#define CALM_AFTER (3 * SECOND)

struct pipeline {
	struct host host;
	struct namer namer;
	struct profiler *profilers[MAX_SAMPLERS]; /* by their samplers' numbers; any may be NULL */
	struct counters removed;		  /* of earlier profilers */
	struct pipeline *successor;		  /* or NULL */

	uint64_t drain_at;
	uint64_t periodic_at;
	uint64_t changes_at_periodic;
	bool was_quiet; /* few changes came in the second before the last periodic work */
};

#define profiler_foreach(profiler, pipeline)                                     \
	for (struct profiler *const *slot_ = (pipeline)->profilers, *(profiler); \
	     slot_ < (pipeline)->profilers + MAX_SAMPLERS; slot_++)              \
		if (((profiler) = *slot_))

int pipeline_create(const struct host_settings *settings, struct pipeline **ret, char **why)
{
	_cleanup_(pipeline_destroyp) struct pipeline *pipeline = NEW(struct pipeline);
	int status = host_init(&pipeline->host, settings, why);

	if (status)
		return status;
	if (namer_init(&pipeline->namer, &pipeline->host)) {
		*why = xstrdup("cannot start a thread; raise the limit on processes");
		return EXIT_FAILED;
	}
	*ret = TAKE_PTR(pipeline);
	return 0;
}

int pipeline_add(struct pipeline *pipeline, const struct profiler_settings *settings,
		 struct profiler **ret, char **why)
{
	uint32_t number = 0;
	int status;

	while (pipeline->profilers[number])
		number++;
	status = profiler_create(settings, &pipeline->namer, number, ret, why);
	if (!status)
		pipeline->profilers[number] = *ret;
	pipeline->drain_at = 0;
	return status;
}

void pipeline_remove(struct pipeline *pipeline, struct profiler *profiler)
{
	pipeline->profilers[profiler->finisher.sampler] = NULL;
	counters_add(&pipeline->removed, &profiler->counters);
	profiler_destroy(profiler);
	/* Its ring may have held definitions, and only its timers may have seen a CPU go offline.
	 */
	definitions_ask_again(&pipeline->host.runtimes.definitions);
	records_check_all(&pipeline->host.records, &pipeline->host.timeline);
}

void pipeline_destroy(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	profiler_foreach(profiler, pipeline)
		profiler_destroy(profiler);
	pipeline->host.inspector.helper.deadline = 0;
	namer_deinit(&pipeline->namer);
	host_cancel_jobs(&pipeline->host);
	host_deinit(&pipeline->host);
	free(pipeline);
}

/* The rings go first, so the records that led to any sample in them are there to be read. */
static void buffers_drain(struct pipeline *pipeline)
{
	struct host *host = &pipeline->host;
	uint64_t horizon = clock_now();

	profiler_foreach(profiler, pipeline) {
		uint64_t reached = sampler_drain(profiler->sampler, &host->timeline);

		horizon = MIN(horizon, reached);
	}
	records_drain(&host->records, &host->timeline);
	host->horizon = MAX(host->horizon, horizon);
}

static void events_dispatch(struct pipeline *pipeline)
{
	struct host *host = &pipeline->host;

	timeline_sort(&host->timeline);
	for (struct event *event; (event = timeline_next(&host->timeline, host->horizon));) {
		if (event->type != EVENT_SAMPLE) {
			profiler_foreach(profiler, pipeline)
				profiler_see_event(profiler, event);
			host_apply(host, event);
		} else if (event->sample) {
			profiler_take_sample(pipeline->profilers[event->sampler],
					     TAKE_PTR(event->sample));
		}
	}
}

/* It comes after the waiting samples have had their turn, so a file that has just opened is held.
 */
static void descriptors_reclaim(struct pipeline *pipeline)
{
	struct files *files = &pipeline->host.files;

	if (descriptors_can_open(&files->descriptors))
		return;
	files_close_idle(files, NEVER);
	/* A job or two may be long at some large file, and must not keep all the others open. */
	if (worker_backlog(pipeline->namer.worker) <= MAX_DWARF_JOBS)
		profiler_foreach(profiler, pipeline)
			profiler_name_open(profiler);
}

/* Samples that the kernel side has finished can wait, since their processes have not changed. */
static uint64_t changes_count(const struct pipeline *pipeline)
{
	const struct host *host = &pipeline->host;

	return host->timeline.sequence - host->timeline.samples + host->counters.samples_copied;
}

static bool is_quiet(const struct pipeline *pipeline)
{
	return changes_count(pipeline) - pipeline->changes_at_periodic < QUIET_CHANGES;
}

static void periodic_run(struct pipeline *pipeline, uint64_t now)
{
	pipeline->periodic_at = now + PERIODIC_INTERVAL;
	pipeline->was_quiet = is_quiet(pipeline);
	pipeline->changes_at_periodic = changes_count(pipeline);
	profiler_foreach(profiler, pipeline)
		profiler_periodic(profiler, now);
	host_periodic(&pipeline->host, now);
	profiler_foreach(profiler, pipeline)
		profiler_name_closed(profiler);
	files_close_idle(&pipeline->host.files, now - MIN(now, NAMING_INTERVAL));
}

/*
 * The kernel side wakes nobody for a copy that closely follows another. A file that is new may not
 * be there for long; while only old ones run, one look at each serves many processes.
 */
static uint64_t drain_interval(const struct pipeline *pipeline, uint64_t now)
{
	const struct host *host = &pipeline->host;
	uint64_t gap =
		now - host->mappings.last_new_file_at < CALM_AFTER ? COPY_GAP : CALM_COPY_GAP;
	enum urgency urgency = timeline_urgency(&host->timeline);
	bool is_polled = urgency == URGENCY_NEXT_POLL;
	bool is_busy = now - host->processes.searched_at < IDLE_DRAIN_INTERVAL;

	profiler_foreach(profiler, pipeline) {
		volatile uint64_t *told =
			&sampler_maps(profiler->sampler)->variables->copy_wake_gap;

		is_polled |= host->horizon < profiler->last_copy_time + MAX(gap, *told);
		is_busy |= profiler->finisher.waiting.count || profiler->closed.count;
		*told = gap;
	}
	if (urgency == URGENCY_AT_ONCE)
		return ORDERING_WAIT;
	if (is_polled)
		return gap;
	if (is_busy)
		return IDLE_DRAIN_INTERVAL / 10;
	return pipeline->was_quiet && is_quiet(pipeline) ? PERIODIC_INTERVAL : IDLE_DRAIN_INTERVAL;
}

/* A window that has just closed gets its last samples promptly. */
static uint64_t next_turn(const struct pipeline *pipeline)
{
	uint64_t time = pipeline->drain_at;

	profiler_foreach(profiler, pipeline)
		if (profiler->finisher.closing &&
		    pipeline->host.horizon < profiler->finisher.closing_time)
			time = MIN(time, profiler->finisher.closing_time + ORDERING_WAIT);
	return time;
}

/* Whether the samples that wait are holding up a window, or filling their memory. */
static bool samples_are_urgent(const struct pipeline *pipeline)
{
	profiler_foreach(profiler, pipeline) {
		const struct finisher *finisher = &profiler->finisher;

		if (profiler->state == PROFILER_DRAINING || finisher->closing ||
		    profiler->ops->is_urgent ||
		    finisher->waiting_memory > finisher->waiting_limit / 4)
			return true;
	}
	return false;
}

static void work_do(struct pipeline *pipeline)
{
	struct host *host = &pipeline->host;
	uint64_t now, part_at;
	bool awaits_mount;

	host_finish_jobs(host);
	namer_finish_jobs(&pipeline->namer);
	profiler_foreach(profiler, pipeline)
		profiler_name_closed(profiler);
	now = clock_now();
	buffers_drain(pipeline);
	events_dispatch(pipeline);
	profiler_foreach(profiler, pipeline)
		profiler_advance(profiler, now);
	descriptors_reclaim(pipeline);
	host_end_turn(host);
	if (now >= pipeline->periodic_at)
		periodic_run(pipeline, now);
	now = clock_now();
	pipeline->drain_at = now + drain_interval(pipeline, now);
	awaits_mount = mounts_release(host, pipeline->profilers);
	if (awaits_mount)
		pipeline->drain_at = MIN(pipeline->drain_at, now + MOUNT_POLL);
	part_at =
		tables_read_parts(&host->tables, now, awaits_mount || samples_are_urgent(pipeline));
	pipeline->drain_at = MIN(pipeline->drain_at, part_at);
}

static void events_wait(const struct pipeline *pipeline, uint64_t deadline)
{
	struct epoll_event events[16];

	epoll_wait(pipeline->host.epoll, events, ARRAY_SIZE(events), clock_timeout_ms(deadline));
}

void pipeline_turn(struct pipeline *pipeline, uint64_t deadline)
{
	struct pipeline *successor = pipeline->successor;

	deadline = MIN(deadline, next_turn(pipeline));
	events_wait(pipeline, successor ? MIN(deadline, next_turn(successor)) : deadline);
	if (successor) {
		events_wait(successor, 0);
		work_do(successor);
	}
	work_do(pipeline);
}

void pipeline_share_turns(struct pipeline *pipeline, struct pipeline *successor)
{
	epoll_ctl(pipeline->host.epoll, EPOLL_CTL_ADD, successor->host.epoll,
		  &(struct epoll_event){ .events = EPOLLIN });
	pipeline->successor = successor;
}

static bool is_draining(const struct pipeline *pipeline)
{
	profiler_foreach(profiler, pipeline)
		if (profiler->state == PROFILER_DRAINING && profiler->finisher.waiting.count)
			return true;
	return false;
}

/* The records go on meanwhile: a scan of a process's mappings is checked against them. */
static void samples_await(struct pipeline *pipeline, uint64_t deadline)
{
	uint64_t now = clock_now();

	while ((pipeline->host.horizon < now || is_draining(pipeline)) && clock_now() < deadline)
		pipeline_turn(pipeline, clock_now() + ORDERING_WAIT);
}

static bool is_naming(struct pipeline *pipeline)
{
	profiler_foreach(profiler, pipeline)
		if (profiler->state == PROFILER_NAMING && !profiler_is_named(profiler))
			return true;
	return false;
}

static void names_await(struct pipeline *pipeline, uint64_t deadline)
{
	while (is_naming(pipeline) && clock_now() < deadline)
		pipeline_turn(pipeline, deadline);
}

static void naming_hurry(struct pipeline *pipeline, bool gives_up)
{
	profiler_foreach(profiler, pipeline)
		if (profiler->state == PROFILER_NAMING)
			profiler_hurry(profiler, gives_up);
}

static void downloads_end(struct pipeline *pipeline, uint64_t deadline)
{
	while (debug_finder_is_downloading(&pipeline->host.debug_finder) && clock_now() < deadline)
		pipeline_turn(pipeline, deadline);
	pipeline->host.debug_finder.debuginfod.is_stopping = true;
}

void pipeline_finish_stop(struct pipeline *pipeline, uint64_t timeout)
{
	uint64_t now = clock_now(), hurry_at = now + timeout / 3 * 2, deadline = now + timeout;
	struct host *host = &pipeline->host;
	bool is_end = true, reads_memory = false;

	cpu_gate_lift();
	profiler_foreach(profiler, pipeline) {
		is_end &= profiler->state == PROFILER_DRAINING;
		reads_memory |= profiler->ops->sample_hooks.read_memory != NULL;
	}
	if (is_end) {
		host->inspector.helper.hurry_at = hurry_at;
		host->inspector.helper.deadline = deadline;
	}
	samples_await(pipeline, now + timeout / 2);
	/* A sleeper that woke before it was read has sent a sample since. */
	if (reads_memory)
		samples_await(pipeline, now + timeout / 2);
	if (is_end)
		downloads_end(pipeline, now + host->settings.names.download_timeout);
	profiler_foreach(profiler, pipeline)
		if (profiler->state == PROFILER_DRAINING)
			profiler_close_last_window(profiler);

	/* Past the helper's deadline, every job ends at once with what it has. */
	if (is_end)
		return names_await(pipeline, NEVER);
	/* The jobs go on for the other profilers, so the windows leave them behind. */
	names_await(pipeline, hurry_at);
	naming_hurry(pipeline, false);
	names_await(pipeline, deadline);
	naming_hurry(pipeline, true);
}

double pipeline_lower_rate(struct pipeline *pipeline, double pressure)
{
	double share = 1;

	profiler_foreach(profiler, pipeline)
		if (!kinds[profiler->settings.kind].is_level)
			share = profiler_lower_rate(profiler, pressure);
	return share;
}

unsigned int pipeline_count_profilers(const struct pipeline *pipeline)
{
	unsigned int count = 0;

	profiler_foreach(profiler, pipeline)
		count++;
	return count;
}

struct host *pipeline_host(struct pipeline *pipeline)
{
	return &pipeline->host;
}

struct counters pipeline_counters(const struct pipeline *pipeline)
{
	struct counters sum = pipeline->host.counters;

	counters_add(&sum, &pipeline->removed);
	profiler_foreach(profiler, pipeline)
		counters_add(&sum, &profiler->counters);
	return sum;
}

struct sampler_health pipeline_health(const struct pipeline *pipeline)
{
	const struct host *host = &pipeline->host;
	struct sampler_health sum = { .error = host->records.error,
				      .ticked_at = NEVER,
				      .map_bytes = host_map_memory(host),
				      .buffer_bytes = records_memory(&host->records) };

	profiler_foreach(profiler, pipeline) {
		struct sampler_health one = sampler_health(profiler->sampler);

		sum.cpus = MAX(sum.cpus, one.cpus);
		sum.error = sum.error ?: one.error;
		sum.ticked_at = MIN(sum.ticked_at, one.ticked_at);
		sum.map_bytes += one.map_bytes;
	}
	return sum;
}

#include "daemon/run/daemon.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/self.h"
#include "daemon/kernel/timer_keeper.h"
#include "daemon/run/reload.h"
#include "daemon/run/stop_deadline.h"
#include "daemon/views/explain.h"

#define STOP_TIMEOUT (4 * SECOND)
#define LIMIT_CALM (5 * MINUTE)

static void daemon_deinit(struct daemon *daemon)
{
	struct push_report report;

	watchdog_destroy(daemon->watchdog);
	profilers_deinit(&daemon->profilers);
	server_destroy(daemon->listener);
	compactor_destroy(daemon->compactor);
	archiver_destroy(daemon->archiver);
	if (!daemon->monitor.pusher ||
	    pusher_finish(daemon->monitor.pusher, clock_now() + SECOND / 10, &report))
		store_destroy(daemon->monitor.store);
	closep(&daemon->profilers.timer_keeper);
	notifier_deinit(&daemon->notifier);
	signals_deinit(&daemon->signals);
	options_unref(daemon->options);
	free(daemon->state_dir);
}

/* A disk that is full or read-only may mend, and with a URL the windows have another way out. */
static int store_open(struct daemon *daemon, char **why)
{
	int err;

	daemon->monitor.store = store_create(daemon->state_dir, daemon_retention(daemon));
	err = store_claim(daemon->monitor.store);
	if (!err || io_disk_is_unwritable(err) ||
	    (options_url(daemon->options) && err != -EBUSY && err != -EPROTO))
		return 0;
	*why = store_explain(daemon->state_dir, err);
	return err == -EBUSY ? EXIT_FAILED : EXIT_USAGE;
}

static int threads_start(struct daemon *daemon, char **why)
{
	struct pusher_settings settings = daemon_pusher_settings(daemon);
	int err;

	store_set_retention(daemon->monitor.store, daemon_retention(daemon));
	err = pusher_create(&settings, daemon->monitor.store, &daemon->monitor.pusher) ?:
		      archiver_create(&daemon->monitor, &daemon->archiver);
	if (err)
		*why = xasprintf("cannot start a thread: %s; raise the limit on processes",
				 error_text(err));
	return err ? EXIT_FAILED : 0;
}

static void status_update(struct daemon *daemon, uint64_t began, uint64_t now)
{
	struct loop_status *loop = &daemon->loop;
	struct counters before = loop->counters;
	uint64_t lost, overdue = 0;

	loop->turn_began_at = began;
	loop->sampler = pipeline_health(daemon->profilers.pipeline);
	loop->counters = profilers_counters(&daemon->profilers);
	limiter_step(&daemon->limiter, setup_cpu_limit(daemon->options), daemon->profilers.pipeline,
		     loop->counters.kernel_nanoseconds);
	loop->limit = daemon->limiter.status;
	running_foreach(running, &daemon->profilers)
		overdue += finisher_count_waiting(&running->profiler->finisher,
						  now - MIN(now, OVERDUE_AFTER));
	lost = loop->counters.samples_lost - before.samples_lost;
	/* A sample that the ring has taken may wait for long before it counts in a window. */
	if (loop->counters.samples - before.samples > lost ||
	    loop->counters.kernel_samples - before.kernel_samples > lost)
		loop->losing_since = 0;
	else if (lost && !loop->losing_since)
		loop->losing_since = now;
	loop->lost_at = lost ? now : loop->lost_at;
	if (lost && log_gate_opens(&daemon->gate, "lost"))
		log_line(
			"samples are being lost, and count as [lost]; lower --frequency, raise --memory-limit, or give lsprofd more CPU");
	loop->quality =
		quality_update(&daemon->meter,
			       &(struct quality_mark){ now, loop->counters, daemon->addresses,
						       overdue, cpu_gate_refusals(USE_READ),
						       daemon->limiter.taken_at[MEASURE_RECORDS] },
			       daemon->options->interval);
	monitor_publish(&daemon->monitor, loop);
}

static int daemon_start(struct daemon *daemon)
{
	const struct options *options = daemon->options;
	_cleanup_(freep) char *why = NULL;
	struct profilers first;
	int status = setup_check(options);

	if (status)
		return status;
	if (signals_init(&daemon->signals))
		return fail(EXIT_FAILED, "cannot open a signal descriptor; raise ulimit -n");
	daemon->profilers.timer_keeper = timer_keeper_start();
	daemon->profilers.wake_fd = daemon->signals.fd;
	notifier_init(&daemon->notifier);
	server_prepare();
	status = store_open(daemon, &why) ?:
			 profilers_prepare(&daemon->profilers, daemon->options, &first, &why);
	if (status)
		return fail(status, "%s", why);
	daemon_switch_profilers(daemon, &first);
	daemon->loop.started = clock_read(CLOCK_REALTIME);
	daemon->loop.window_at = clock_now();
	daemon->loop.protocol = options->endpoint.protocol->name;
	status_update(daemon, clock_now(), clock_now());
	status = threads_start(daemon, &why) ?: daemon_listen(daemon, options, &why);
	if (status)
		return fail(status, "%s", why);

	/* The first window is cut short at random, so that hosts started together push apart. */
	daemon->window_end =
		clock_now() + options->interval - hash_jitter(options->interval / 4 * 3);
	daemon_announce(daemon, "");
	if (watchdog_create(&daemon->notifier, &daemon->monitor, &daemon->watchdog) ||
	    compactor_create(&daemon->monitor, &daemon->compactor))
		return fail(EXIT_FAILED, "cannot start a thread; raise the limit on processes");
	return 0;
}

static void quality_tell(struct daemon *daemon)
{
	_cleanup_(vector_freep) struct buffer text = {};
	const struct quality *quality = &daemon->loop.quality;
	bool has_new_cause = daemon->logged_causes && quality->causes & ~daemon->logged_causes;

	for (enum degraded_cause cause = 0; cause < CAUSE_COUNT; cause++)
		has_new_cause |= quality_has_cause(quality, cause) &&
				 log_gate_opens(&daemon->gate, cause_label(cause));
	if (has_new_cause) {
		quality_describe(quality, &text);
		log_line("profiles are degraded: %s", buffer_string(&text));
		daemon->logged_causes |= quality->causes;
	} else if (!quality->causes && daemon->logged_causes) {
		log_info("profiles are no longer degraded");
		daemon->logged_causes = 0;
	}
}

/* The first minutes of a small host often put off DWARF or rollups, which is not worth a line. */
static void limit_tell(struct daemon *daemon, uint64_t now)
{
	_cleanup_(vector_freep) struct buffer text = {};
	const struct limit_status *limit = &daemon->loop.limit;
	unsigned int notable = limit->measures & ~(1U << MEASURE_DWARF | 1U << MEASURE_ROLLUPS);

	daemon->limited_at = notable ? now : daemon->limited_at;
	if (notable & ~daemon->logged_measures) {
		measures_describe(limit->measures, &text);
		log_line("%s %s, %.3g%% of the machine: %s",
			 limit->used > limit->limit ? "over" : "near",
			 limit->is_quota ? "the CPU quota of lsprofd's cgroup" : "the cpu-limit",
			 100 * limit->limit, buffer_string(&text));
		daemon->logged_measures |= notable;
	} else if (daemon->logged_measures && now > daemon->limited_at + LIMIT_CALM) {
		log_info("sampling has been clear of the CPU limit for five minutes");
		daemon->logged_measures = 0;
	}
}

static void health_tell(struct daemon *daemon, uint64_t now)
{
	_cleanup_(freep) char *trouble = monitor_sampling_trouble(&daemon->monitor, now);

	if (trouble && log_gate_opens(&daemon->gate, trouble)) {
		log_at(LEVEL_ERROR, "sampling is broken: %s; run lsprofd check", trouble);
		daemon->is_troubled = true;
	} else if (!trouble && daemon->is_troubled) {
		log_info("sampling works again");
		daemon->is_troubled = false;
	}
}

static void windows_pass_on(struct daemon *daemon, struct profiler *profiler, uint64_t now)
{
	struct profile *profile;

	if (now >= daemon->window_end || profiler_window_is_full(profiler))
		profiler_close_window(profiler);
	while (archiver_has_room(daemon->archiver) && (profile = profiler_take(profiler)))
		daemon_pass_on(daemon, profile);
}

/* The libraries have started by the end of a first window, and a runtime's program is used once. */
static void code_release(struct daemon *daemon)
{
	uint64_t starts = 1 + daemon->loop.counters.runtime_loads;

	if (daemon->starts_at_release != starts)
		self_release_code();
	daemon->starts_at_release = starts;
}

static void daemon_turn(struct daemon *daemon)
{
	uint64_t began = clock_now(), now, interval = daemon->options->interval;

	pipeline_turn(daemon->profilers.pipeline, MIN(daemon->window_end, daemon->scrape_end));
	daemon->scrape_end = scrapes_periodic(&daemon->monitor.scrapes,
					      daemon->profilers.by_kind[KIND_CPU].profiler);
	if (daemon->listener)
		server_periodic(daemon->listener);
	now = clock_now();
	running_foreach(running, &daemon->profilers)
		windows_pass_on(daemon, running->profiler, now);
	if (now >= daemon->window_end) {
		daemon->window_end = now + interval - (now - daemon->window_end) % interval;
		code_release(daemon);
	}
	status_update(daemon, began, now);
	health_tell(daemon, now);
	quality_tell(daemon);
	limit_tell(daemon, now);
}

/* Returns the exit status. */
static int daemon_stop(struct daemon *daemon)
{
	const struct counters *counters = &daemon->profilers.retired;
	uint64_t now = clock_now(), unwritten, lost;
	struct push_report report;
	_cleanup_(freep) char *delivery = NULL;

	notifier_send(&daemon->notifier, "STOPPING=1");
	stop_deadline_set(STAGE_NAMING, now);
	daemon_switch_profilers(
		daemon, &(struct profilers){ .timer_keeper = daemon->profilers.timer_keeper });
	stop_deadline_set(STAGE_WRITING, now);
	archiver_flush(daemon->archiver);
	unwritten = store_report(daemon->monitor.store).windows_in_memory;
	stop_deadline_set(unwritten ? STAGE_UNSAVED : STAGE_SAVED, now);
	compactor_destroy(TAKE_PTR(daemon->compactor));
	server_destroy(TAKE_PTR(daemon->listener));
	archiver_destroy(TAKE_PTR(daemon->archiver));
	if (!pusher_finish(TAKE_PTR(daemon->monitor.pusher), now + STOP_TIMEOUT, &report))
		daemon->monitor.store = NULL;
	lost = options_url(daemon->options) ? MIN(unwritten, report.waiting) : unwritten;
	stop_deadline_set(lost ? STAGE_UNSAVED : STAGE_SAVED, now);

	if (lost)
		log_at(LEVEL_ERROR,
		       "%lu windows are lost, since they were only in memory; mend the disk of %s",
		       lost, daemon->state_dir);
	if (daemon->options->stats)
		counters_write(counters, stderr);
	delivery = xasprintf("; %lu windows pushed, %lu waiting, %lu given up",
			     report.results[WINDOW_DELIVERED], report.waiting,
			     push_report_given_up(&report));
	log_info("stopped: %lu samples%s, %lu lost%s", counters->samples,
		 explain_whole_share(counters).text, counters->samples_lost,
		 options_url(daemon->options) ? delivery : "");
	return lost ? EXIT_FAILED : 0;
}

int daemon_run(struct options *options, int count, char **arguments)
{
	_cleanup_(daemon_deinit) struct daemon daemon = {
		.argument_count = count,
		.arguments = arguments,
		.options = options_ref(xmemdup(options, sizeof(*options))),
		.state_dir = xstrdup(options->state_dir),
		.signals = { .fd = -1, .hangup_reloads = true },
		.notifier.socket = -1,
		.profilers.timer_keeper = -1,
		.monitor.lock = PTHREAD_MUTEX_INITIALIZER,
		.monitor.scrapes.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	int status;

	*options = (struct options){};
	daemon.monitor.state_dir = daemon.state_dir;
	status = daemon_start(&daemon);
	if (status)
		return status;
	while (!signals_poll(&daemon.signals)) {
		if (daemon.signals.wants_reload) {
			daemon.signals.wants_reload = false;
			daemon_reload(&daemon);
		} else {
			daemon_turn(&daemon);
		}
	}
	return daemon_stop(&daemon);
}

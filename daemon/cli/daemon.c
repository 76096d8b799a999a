/* lsprofd, with no command: its start, its loop and its stop. */
#include "daemon/cli/daemon.h"

#include <errno.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "daemon/cli/daemon_deadline.h"
#include "daemon/cli/explain.h"
#include "daemon/sampling/timer_keeper.h"

#define STOP_PATIENCE (4 * SECOND)

static void daemon_deinit(struct daemon *daemon)
{
	struct push_report report;

	watchdog_destroy(daemon->watchdog);
	running_foreach(running, daemon)
	{
		profiler_destroy(TAKE_PTR(running->profiler));
		daemon_release_options(daemon, running->options);
	}
	server_destroy(daemon->listener);
	archiver_destroy(daemon->archiver);
	if (!daemon->monitor.pusher ||
	    pusher_finish(daemon->monitor.pusher, clock_now() + SECOND / 10, &report))
		store_destroy(daemon->monitor.store);
	closep(&daemon->timer_keeper);
	notifier_deinit(&daemon->notifier);
	signals_deinit(&daemon->signals);
	options_deinit(daemon->options);
	free(daemon->options);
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

static void health_add(struct sampler_health *sum, struct sampler_health more)
{
	sum->cpus = MAX(sum->cpus, more.cpus);
	sum->error = sum->error ?: more.error;
	sum->ticked_at = MIN(sum->ticked_at, more.ticked_at);
	sum->map_bytes += more.map_bytes;
	sum->buffer_bytes += more.buffer_bytes;
}

static void news_update(struct daemon *daemon, uint64_t began, uint64_t now)
{
	struct loop_news *news = &daemon->news;
	struct counters before = news->counters;
	uint64_t lost, overdue = 0;

	news->turn_began_at = began;
	news->sampler = (struct sampler_health){ .ticked_at = NEVER };
	news->counters = daemon->retired;
	running_foreach(running, daemon)
	{
		health_add(&news->sampler, profiler_health(running->profiler));
		counters_add(&news->counters, profiler_counters(running->profiler));
		overdue += profiler_count_waiting(running->profiler, now - MIN(now, OVERDUE_AFTER));
	}
	lost = news->counters.samples_lost - before.samples_lost;
	/* A sample that the ring has taken may wait for long before it counts in a window. */
	if (news->counters.samples - before.samples > lost ||
	    news->counters.kernel_samples - before.kernel_samples > lost)
		news->losing_since = 0;
	else if (lost && !news->losing_since)
		news->losing_since = now;
	news->lost_at = lost ? now : news->lost_at;
	if (lost && log_gate_opens(&daemon->gate, "lost"))
		log_line(
			"samples are being lost, and count as [lost]; lower --frequency, raise --memory-limit, or give lsprofd more CPU");
	news->quality = quality_update(
		&daemon->meter,
		&(struct quality_mark){ now, news->counters, daemon->addresses, overdue },
		daemon->options->interval);
	monitor_publish(&daemon->monitor, news);
}

static int daemon_start(struct daemon *daemon)
{
	const struct options *options = daemon->options;
	_cleanup_(freep) char *why = NULL;
	int status = setup_check(options);

	if (status)
		return status;
	if (signals_init(&daemon->signals))
		return fail(EXIT_FAILED, "cannot open a signal descriptor; raise ulimit -n");
	daemon->timer_keeper = timer_keeper_start();
	notifier_init(&daemon->notifier);
	server_prepare();
	status = store_open(daemon, &why) ?: daemon_start_profilers(daemon, &why);
	if (status)
		return fail(status, "%s", why);
	daemon->news.started = clock_read(CLOCK_REALTIME);
	daemon->news.window_at = clock_now();
	daemon->news.protocol = options->endpoint.protocol->name;
	news_update(daemon, clock_now(), clock_now());
	status = threads_start(daemon, &why) ?: daemon_listen(daemon, options, &why);
	if (status)
		return fail(status, "%s", why);

	/* The first window is cut short at random, so that hosts started together push apart. */
	daemon->window_end =
		clock_now() + options->interval - hash_jitter(options->interval / 4 * 3);
	daemon_announce(daemon, "");
	if (watchdog_create(&daemon->notifier, &daemon->monitor, &daemon->watchdog))
		return fail(EXIT_FAILED, "cannot start a thread; raise the limit on processes");
	return 0;
}

static void quality_tell(struct daemon *daemon)
{
	_cleanup_(vector_freep) struct buffer text = {};
	const struct quality *quality = &daemon->news.quality;
	bool has_new_cause = daemon->logged_causes && quality->causes & ~daemon->logged_causes;

	if (has_new_cause || (quality->causes && log_gate_opens(&daemon->gate, "degraded"))) {
		quality_describe(quality, &text);
		log_line("profiles are degraded: %s", buffer_string(&text));
		daemon->logged_causes |= quality->causes;
	} else if (!quality->causes && daemon->logged_causes) {
		log_info("profiles are no longer degraded");
		daemon->logged_causes = 0;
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

static void profilers_turn(struct daemon *daemon, uint64_t deadline)
{
	struct pollfd waits[KIND_COUNT];
	uint64_t first = deadline;
	size_t count = 0;

	running_foreach(running, daemon)
	{
		waits[count++] =
			(struct pollfd){ profiler_descriptor(running->profiler), POLLIN, 0 };
		first = MIN(first, profiler_next_turn(running->profiler));
	}
	if (count > 1)
		poll(waits, count, clock_timeout_ms(first));
	running_foreach(running, daemon) profiler_turn(running->profiler, count > 1 ? 0 : deadline);
}

static void windows_pass_on(struct daemon *daemon, struct profiler *profiler, uint64_t now)
{
	struct profile *profile;

	if (now >= daemon->window_end || profiler_window_is_full(profiler))
		profiler_close_window(profiler);
	while (archiver_has_room(daemon->archiver) && (profile = profiler_take(profiler)))
		daemon_pass_on(daemon, profile);
}

static void daemon_turn(struct daemon *daemon)
{
	uint64_t began = clock_now(), now, interval = daemon->options->interval;

	profilers_turn(daemon, MIN(daemon->window_end, daemon->scrape_end));
	daemon->scrape_end =
		scrapes_tend(&daemon->monitor.scrapes, daemon->by_kind[KIND_CPU].profiler);
	if (daemon->listener)
		server_tend(daemon->listener);
	now = clock_now();
	running_foreach(running, daemon) windows_pass_on(daemon, running->profiler, now);
	if (now >= daemon->window_end)
		daemon->window_end = now + interval - (now - daemon->window_end) % interval;
	news_update(daemon, began, now);
	health_tell(daemon, now);
	quality_tell(daemon);
}

/* Returns the exit status. */
static int daemon_stop(struct daemon *daemon)
{
	const struct counters *counters = &daemon->retired;
	uint64_t now = clock_now(), unwritten, lost;
	struct push_report report;
	_cleanup_(freep) char *delivery = NULL;

	notifier_send(&daemon->notifier, "STOPPING=1");
	stop_deadline_set(STAGE_NAMING, now);
	daemon_retire_profilers(daemon, now);
	stop_deadline_set(STAGE_WRITING, now);
	archiver_flush(daemon->archiver);
	unwritten = store_report(daemon->monitor.store).windows_in_memory;
	stop_deadline_set(unwritten ? STAGE_UNSAVED : STAGE_SAVED, now);
	server_destroy(TAKE_PTR(daemon->listener));
	archiver_destroy(TAKE_PTR(daemon->archiver));
	if (!pusher_finish(TAKE_PTR(daemon->monitor.pusher), now + STOP_PATIENCE, &report))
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
			     report.fates[FATE_DELIVERED], report.waiting,
			     push_report_given_up(&report));
	log_info("stopped: %lu samples%s, %lu lost%s", counters->samples,
		 explain_whole_share(counters).text, counters->samples_lost,
		 options_url(daemon->options) ? delivery : "");
	return lost ? EXIT_FAILED : 0;
}

int daemon_run(struct options *options, int count, char **arguments)
{
	_cleanup_(daemon_deinit) struct daemon daemon = {
		count,
		arguments,
		xmemdup(options, sizeof(*options)),
		.state_dir = xstrdup(options->state_dir),
		.signals = { .fd = -1, .hangup_reloads = true },
		.notifier.socket = -1,
		.timer_keeper = -1,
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

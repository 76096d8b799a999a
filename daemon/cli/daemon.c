/* lsprofd --url URL */
#include "base/clock.h"
#include "daemon/cli/setup.h"
#include "daemon/cli/signals.h"
#include "daemon/log.h"

/* A service manager is promised an exit within five seconds of its signal. */
#define NAMING_PATIENCE (2 * SECOND)
#define STOP_PATIENCE (4 * SECOND)

static void windows_hand_over(struct profiler *profiler, struct pusher *pusher)
{
	for (struct profile *profile; (profile = profiler_take(profiler));)
		pusher_submit(pusher, profile);
}

static void windows_run(const struct options *options, struct profiler *profiler,
			struct pusher *pusher, struct signals *signals)
{
	uint64_t window_end = clock_now() + options->interval;

	while (!signals_poll(signals)) {
		uint64_t now;

		profiler_turn(profiler, window_end);
		now = clock_now();
		if (now >= window_end || profiler_window_is_full(profiler))
			profiler_close_window(profiler);
		if (now >= window_end)
			window_end =
				now + options->interval - (now - window_end) % options->interval;
		windows_hand_over(profiler, pusher);
	}
}

int daemon_run(struct options *options)
{
	_cleanup_(signals_deinit) struct signals signals = { .fd = -1 };
	_cleanup_(profiler_destroyp) struct profiler *profiler = NULL;
	struct profiler_settings settings;
	struct pusher_report report;
	struct counters counters;
	struct pusher *pusher;
	uint64_t deadline;
	int status = setup_profiler(options, &settings) ?: setup_check(options);

	if (status)
		return status;
	if (signals_init(&signals))
		return fail(EXIT_FAILED, "cannot open a signal descriptor; raise ulimit -n");
	settings.wake_fd = signals.fd;
	status = setup_names(options, &settings.names)	       ?:
			 profiler_create(&settings, &profiler) ?:
			 setup_pusher(options, &settings.budget, &pusher);
	if (status)
		return status;
	log_line("sampling at %lu Hz, and pushing to %s every %g s", settings.frequency,
		 options->url, (double)options->interval / SECOND);

	windows_run(options, profiler, pusher, &signals);

	deadline = clock_now() + STOP_PATIENCE;
	profiler_stop(profiler, NAMING_PATIENCE);
	windows_hand_over(profiler, pusher);
	counters = *profiler_counters(profiler);
	profiler_destroy(TAKE_PTR(profiler));
	report = pusher_finish(pusher, deadline);
	if (options->stats)
		counters_write(&counters, stderr);
	log_line("stopped: %lu samples, %.1f%% whole stacks, %lu lost, %zu requests undelivered",
		 counters.samples, counters_whole_share(&counters), counters.samples_lost,
		 report.undelivered);
	return 0;
}

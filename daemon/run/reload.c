/* Applies the daemon's options, at the start and at each reload. */
#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "daemon/run/daemon.h"
#include "daemon/kinds/heap/preload.h"

/* Hosts that start together begin to catch up within this time. */
#define CATCH_UP_SPREAD (5 * SECOND)

void daemon_release_options(const struct daemon *daemon, struct options *options)
{
	running_foreach(running, daemon) if (running->options == options) return;
	if (options == daemon->options)
		return;
	options_deinit(options);
	free(options);
}

/* A profiler that goes on keeps what it knows, such as the stacks of all that is in use. */
static bool samples_alike(struct options *options, enum kind kind, const struct running *running)
{
	struct options *old = running->options;

	return running->profiler &&
	       text_equal(buffer_string(&options->sampling_text),
			  buffer_string(&old->sampling_text)) &&
	       text_equal(buffer_string(&options->kind_texts[kind]),
			  buffer_string(&old->kind_texts[kind])) &&
	       (options->kinds == old->kinds ||
		budget_divide(options->memory_limit, sampler_possible_cpus(), options->kinds, kind)
				.total == running->budget.total);
}

/* Starts those that @options need and the daemon lacks. On failure, none is left. */
static int profilers_start(struct daemon *daemon, struct options *options,
			   struct running started[KIND_COUNT], char **why)
{
	int status = 0;

	for (enum kind kind = 0; !status && kind < KIND_COUNT; kind++) {
		struct profiler_settings settings;

		if (!options_take_kind(options, kind) ||
		    samples_alike(options, kind, &daemon->by_kind[kind]))
			continue;
		settings = setup_profiler(options, kind);
		settings.wake_fd = daemon->signals.fd;
		settings.timer_keeper = daemon->timer_keeper;
		started[kind] =
			(struct running){ NULL, options, settings.budget, settings.frequency };
		status = setup_start(options, &settings, &started[kind].profiler, why);
		if (!status && kind == KIND_HEAP)
			preload_remind();
	}
	for (enum kind kind = 0; status && kind < KIND_COUNT; kind++)
		profiler_destroy(TAKE_PTR(started[kind].profiler));
	return status;
}

void daemon_pass_on(struct daemon *daemon, struct profile *profile)
{
	daemon->addresses += profile->locations.count;
	daemon->loop.window_at = clock_now();
	archiver_submit(daemon->archiver, profile);
}

/* The profilers that go on are drained while this one names its last window. */
static void profiler_retire(struct daemon *daemon, enum kind kind, const struct running *running,
			    uint64_t time, uint64_t timeout)
{
	struct profiler *profiler = running->profiler;

	running_foreach(other, daemon) profiler_share_turns(profiler, other->profiler);
	profiler_stop(profiler, time, timeout);
	for (struct profile *profile; (profile = profiler_take(profiler));)
		daemon_pass_on(daemon, profile);
	if (kind == KIND_CPU)
		scrapes_settle(&daemon->monitor.scrapes, profiler);
	counters_add(&daemon->retired, profiler_counters(profiler));
	profiler_destroy(profiler);
}

/*
 * Each kind that has a time in @times stops then, and its successor in @started, if any, takes its
 * place. The heap goes first, since it has only the present to go by.
 */
static void profilers_retire(struct daemon *daemon, const uint64_t times[KIND_COUNT],
			     const struct running started[KIND_COUNT])
{
	uint64_t deadline = clock_now() + NAMING_TIMEOUT;
	struct running old[KIND_COUNT] = {};
	size_t count = 0;

	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		if (!times[kind])
			continue;
		old[kind] = daemon->by_kind[kind];
		daemon->by_kind[kind] = started[kind];
		count += old[kind].profiler != NULL;
	}
	for (size_t kind = KIND_COUNT; count && kind--;) {
		bool is_shared = false;

		if (!old[kind].profiler)
			continue;
		profiler_retire(daemon, kind, &old[kind], times[kind],
				(deadline - MIN(deadline, clock_now())) / count--);
		for (size_t later = 0; later < kind; later++)
			is_shared |= old[later].profiler && old[later].options == old[kind].options;
		if (!is_shared)
			daemon_release_options(daemon, old[kind].options);
	}
}

void daemon_retire_profilers(struct daemon *daemon, uint64_t time)
{
	profilers_retire(daemon, (uint64_t[KIND_COUNT]){ time, time, time },
			 (struct running[KIND_COUNT]){});
}

/* A new profiler takes over at the moment when the old one stops, so no sample is missed. */
static void profilers_replace(struct daemon *daemon, const struct running started[KIND_COUNT])
{
	struct loop_status *loop = &daemon->loop;
	uint64_t times[KIND_COUNT];

	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		times[kind] = started[kind].profiler ? profiler_start_time(started[kind].profiler) :
			      options_take_kind(daemon->options, kind) ? 0 :
									 clock_now();
	profilers_retire(daemon, times, started);
	loop->kinds = daemon->options->kinds;
	loop->frequency = daemon->by_kind[options_first_kind(daemon->options)].frequency;
	loop->helper_memory_limit = daemon->options->helper_memory_limit;
	loop->memory_limit = 0;
	running_foreach(running, daemon) loop->memory_limit += running->budget.total;
}

int daemon_start_profilers(struct daemon *daemon, char **why)
{
	struct running started[KIND_COUNT] = {};
	int status = profilers_start(daemon, daemon->options, started, why);

	if (!status)
		profilers_replace(daemon, started);
	return status;
}

int daemon_listen(struct daemon *daemon, const struct options *options, char **why)
{
	const char *text = options->listen;
	_cleanup_(freep) char *bound = NULL;
	struct address address;
	int socket;

	server_destroy(TAKE_PTR(daemon->listener));
	if (!text)
		return 0;
	socket = address_parse(text, &address) ? address_listen(&address) : -EINVAL;
	if (socket >= 0) {
		bound = address_of_socket(socket);
		daemon->listener = server_create(socket, &daemon->monitor, false);
	}
	if (!daemon->listener) {
		*why = xasprintf("cannot listen on %s: %s; give --listen another address", text,
				 error_text(socket < 0 ? socket : -EMFILE));
		return EXIT_FAILED;
	}
	server_set_access(daemon->listener, &options->access);
	/* The kernel has chosen the port. */
	if (text_ends_with(text, ":0"))
		log_info("listening on %s", bound);
	return 0;
}

struct pusher_settings daemon_pusher_settings(const struct daemon *daemon)
{
	const struct options *options = daemon->options;

	/* A window from an earlier run may have had a larger budget. */
	return (struct pusher_settings){ options->endpoint, options->push_max_age,
					 hash_jitter(MIN(options->interval, CATCH_UP_SPREAD)),
					 MAX(daemon->loop.memory_limit, BUDGET_BASE) / 2, false };
}

struct retention daemon_retention(const struct daemon *daemon)
{
	struct retention retention = { daemon->options->retention_time,
				       daemon->options->retention_size, 0 };

	running_foreach(running, daemon) retention.memory += running->budget.unwritten_windows;
	return retention;
}

void daemon_announce(struct daemon *daemon, const char *prefix)
{
	const struct options *options = daemon->options;
	const char *url = options_url(options) ?: "";
	struct loop_status *loop = &daemon->loop;
	_cleanup_(freep) char *text = NULL;

	loop->interval = options->interval;
	loop->protocol = options->endpoint.protocol->name;
	snprintf(loop->url, sizeof(loop->url), "%.*s", endpoint_shown_length(url), url);
	monitor_publish(&daemon->monitor, loop);
	text = xasprintf(*url ? "sampling %s, and pushing to %s every %g s" :
				"sampling %s, and keeping a window in %s every %g s; no url is set",
			 status_describe_sampling(loop).text, *url ? loop->url : options->state_dir,
			 (double)options->interval / SECOND);
	log_info("%s%s", prefix, text);
	notifier_send(&daemon->notifier, "READY=1\nSTATUS=%.*s", (int)strcspn(text, "\n"), text);
}

/* Returns NULL, or why nothing has changed, to be freed. */
static char *options_apply(struct daemon *daemon, struct options *options)
{
	struct options *old = daemon->options;
	bool moves = !text_equal(options->listen ?: "", old->listen ?: "") ||
		     (options->listen && !daemon->listener);
	struct running started[KIND_COUNT] = {};
	struct pusher_settings settings;
	char *why = NULL;

	if (!text_equal(options->state_dir, old->state_dir))
		return xstrdup("state-dir cannot change while lsprofd runs; restart it");
	/* The old address is given up first, since the new one may overlap it. */
	if ((moves && daemon_listen(daemon, options, &why)) ||
	    profilers_start(daemon, options, started, &why)) {
		_cleanup_(freep) char *worse = NULL;

		if (moves && daemon_listen(daemon, old, &worse))
			log_line("%s", worse);
		return why;
	}

	daemon->options = options;
	if (daemon->listener)
		server_set_access(daemon->listener, &options->access);
	daemon->window_end = MIN(daemon->window_end, clock_now() + options->interval);
	if (options->interval != old->interval)
		daemon->loop.window_at = clock_now();
	settings = daemon_pusher_settings(daemon);
	pusher_configure(daemon->monitor.pusher, &settings);
	daemon_release_options(daemon, old);
	profilers_replace(daemon, started);
	store_set_retention(daemon->monitor.store, daemon_retention(daemon));
	return NULL;
}

void daemon_reload(struct daemon *daemon)
{
	struct options *options = NEW(struct options);
	struct loop_status *loop = &daemon->loop;
	_cleanup_(freep) char *why = NULL;

	options->is_reload = true;
	options->has_main_config = daemon->options->has_main_config;
	notifier_send(&daemon->notifier, "RELOADING=1\nMONOTONIC_USEC=%lu", clock_now() / 1000);
	why = options_parse(options, daemon->argument_count, daemon->arguments) ?
		      xstrdup(options->error) :
		      options_apply(daemon, options);
	daemon_release_options(daemon, options);
	snprintf(loop->reload_error, sizeof(loop->reload_error), "%s", why ?: "");
	loop->reloads += !why;
	loop->failed_reloads += why != NULL;
	if (!why)
		return daemon_announce(daemon, "reloaded: ");
	monitor_publish(&daemon->monitor, loop);
	log_at(LEVEL_ERROR, "%s. The old configuration stays", why);
	notifier_send(&daemon->notifier, "READY=1");
}

/* Applies the daemon's options, at the start and at each reload. */
#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"
#include "daemon/cli/daemon.h"

/* Hosts that start together begin to catch up within this time. */
#define CATCH_UP_SPREAD (5 * SECOND)

int daemon_start_profiler(struct daemon *daemon, struct options *options, struct profiler **ret,
			  char **why)
{
	struct profiler_settings settings = setup_profiler(options);
	int status;

	settings.wake_fd = daemon->signals.fd;
	settings.timer_keeper = daemon->timer_keeper;
	status = setup_start(options, &settings, ret, why);
	if (status)
		return status;
	daemon->budget = settings.budget;
	daemon->news.frequency = settings.frequency;
	daemon->news.helper_memory_limit = settings.helper_memory_limit;
	daemon->news.memory_limit = settings.budget.total;
	return 0;
}

void daemon_retire_profiler(struct daemon *daemon, struct profiler *profiler, uint64_t time)
{
	profiler_stop(profiler, time, NAMING_PATIENCE);
	for (struct profile *profile; (profile = profiler_take(profiler));)
		archiver_submit(daemon->archiver, profile);
	scrapes_settle(&daemon->monitor.scrapes, profiler);
	counters_add(&daemon->retired, profiler_counters(profiler));
	profiler_destroy(profiler);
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
					 MAX(daemon->budget.total, BUDGET_BASE) / 2, false };
}

struct retention daemon_retention(const struct daemon *daemon)
{
	return (struct retention){ daemon->options->retention_time, daemon->options->retention_size,
				   daemon->budget.unwritten_windows };
}

void daemon_announce(struct daemon *daemon, const char *prefix)
{
	const struct options *options = daemon->options;
	const char *url = options_url(options) ?: "";
	struct loop_news *news = &daemon->news;
	_cleanup_(freep) char *text = NULL;

	news->interval = options->interval;
	news->protocol = options->endpoint.protocol->name;
	snprintf(news->url, sizeof(news->url), "%.*s", endpoint_shown_length(url), url);
	monitor_publish(&daemon->monitor, news);
	text = xasprintf(
		*url ? "sampling at %lu Hz, and pushing to %s every %g s" :
		       "sampling at %lu Hz, and keeping a window in %s every %g s; no url is set",
		news->frequency, *url ? news->url : options->state_dir,
		(double)options->interval / SECOND);
	log_info("%s%s", prefix, text);
	notifier_send(&daemon->notifier, "READY=1\nSTATUS=%.*s", (int)strcspn(text, "\n"), text);
}

static void options_release(const struct daemon *daemon, struct options *options)
{
	if (options == daemon->options || options == daemon->sampled_by)
		return;
	options_deinit(options);
	free(options);
}

/* The new profiler takes over at the moment when the old one stops, so no sample is missed. */
static void profiler_replace(struct daemon *daemon, struct profiler *profiler)
{
	struct options *old = daemon->sampled_by;

	daemon_retire_profiler(daemon, daemon->profiler, profiler_start_time(profiler));
	daemon->profiler = profiler;
	daemon->sampled_by = daemon->options;
	options_release(daemon, old);
}

/* Returns NULL, or why nothing has changed, to be freed. */
static char *options_apply(struct daemon *daemon, struct options *options)
{
	struct options *old = daemon->options;
	bool moves = !text_equal(options->listen ?: "", old->listen ?: ""),
	     was_sampled_by = old == daemon->sampled_by;
	struct profiler *profiler = NULL;
	struct pusher_settings settings;
	char *why = NULL;

	if (!text_equal(options->state_dir, old->state_dir))
		return xstrdup("state-dir cannot change while lsprofd runs; restart it");
	/* The old address is given up first, since the new one may overlap it. */
	if ((moves && daemon_listen(daemon, options, &why)) ||
	    (!text_equal(buffer_string(&options->sampling_text),
			 buffer_string(&old->sampling_text)) &&
	     daemon_start_profiler(daemon, options, &profiler, &why))) {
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
		daemon->news.window_at = clock_now();
	settings = daemon_pusher_settings(daemon);
	pusher_configure(daemon->monitor.pusher, &settings);
	store_set_retention(daemon->monitor.store, daemon_retention(daemon));
	if (profiler)
		profiler_replace(daemon, profiler);
	if (!was_sampled_by)
		options_release(daemon, old);
	return NULL;
}

void daemon_reload(struct daemon *daemon)
{
	struct options *options = NEW(struct options);
	struct loop_news *news = &daemon->news;
	_cleanup_(freep) char *why = NULL;

	options->is_reload = true;
	options->has_main_config = daemon->options->has_main_config;
	notifier_send(&daemon->notifier, "RELOADING=1\nMONOTONIC_USEC=%lu", clock_now() / 1000);
	why = options_parse(options, daemon->argument_count, daemon->arguments) ?
		      xstrdup(options->mistake) :
		      options_apply(daemon, options);
	options_release(daemon, options);
	snprintf(news->reload_mistake, sizeof(news->reload_mistake), "%s", why ?: "");
	news->reloads += !why;
	news->failed_reloads += why != NULL;
	if (!why)
		return daemon_announce(daemon, "reloaded: ");
	monitor_publish(&daemon->monitor, news);
	log_at(LEVEL_ERROR, "%s. The old configuration stays", why);
	notifier_send(&daemon->notifier, "READY=1");
}

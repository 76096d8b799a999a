#include "daemon/run/state.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

/* Hosts that start together begin to catch up within this time. */
#define CATCH_UP_SPREAD (5 * SECOND)

void daemon_pass_on(struct daemon *daemon, struct profile *profile)
{
	daemon->addresses += profile->locations.count;
	daemon->loop.window_at = clock_now();
	archiver_submit(daemon->archiver, profile);
}

void daemon_switch_profilers(struct daemon *daemon, const struct profilers *next)
{
	_cleanup_(vector_freep) struct profile_vector windows = {};
	const struct profiler *first = next->by_kind[options_first_kind(daemon->options)].profiler;
	struct loop_status *loop = &daemon->loop;

	profilers_switch(&daemon->profilers, next, &daemon->monitor.scrapes, &windows);
	vector_foreach(window, &windows)
		daemon_pass_on(daemon, *window);
	if (!first)
		return;
	loop->kinds = daemon->options->kinds;
	loop->frequency = first->settings.frequency;
	loop->helper_memory_limit = daemon->options->helper_memory_limit;
	loop->memory_limit = 0;
	running_foreach(running, &daemon->profilers)
		loop->memory_limit += running->profiler->settings.budget.total;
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

	running_foreach(running, &daemon->profilers)
		retention.memory += running->profiler->settings.budget.unwritten_windows;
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
	snprintf(loop->host, sizeof(loop->host), "%s",
		 label_vector_find(&options->labels, "host") ?: "");
	snprintf(loop->url, sizeof(loop->url), "%.*s", endpoint_shown_length(url), url);
	monitor_publish(&daemon->monitor, loop);
	text = xasprintf(*url ? "sampling %s, and pushing to %s every %g s" :
				"sampling %s, and keeping a window in %s every %g s; no url is set",
			 status_describe_sampling(loop).text, *url ? loop->url : options->state_dir,
			 (double)options->interval / SECOND);
	log_info("%s%s", prefix, text);
	notifier_send(&daemon->notifier, "READY=1\nSTATUS=%.*s", (int)strcspn(text, "\n"), text);
}

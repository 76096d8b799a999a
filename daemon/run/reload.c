#include "daemon/run/reload.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* Returns NULL, or why nothing has changed, to be freed. */
static char *options_apply(struct daemon *daemon, struct options *options)
{
	struct options *old = daemon->options;
	bool moves = !text_equal(options->listen ?: "", old->listen ?: "") ||
		     (options->listen && !daemon->listener);
	struct profilers next;
	struct pusher_settings settings;
	char *why = NULL;

	if (!text_equal(options->state_dir, old->state_dir))
		return xstrdup("state-dir cannot change while lsprofd runs; restart it");
	/* The old address is given up first, since the new one may overlap it. */
	if ((moves && daemon_listen(daemon, options, &why)) ||
	    profilers_prepare(&daemon->profilers, options, &next, &why)) {
		_cleanup_(freep) char *worse = NULL;

		if (moves && daemon_listen(daemon, old, &worse))
			log_line("%s", worse);
		return why;
	}

	daemon->options = options_ref(options);
	daemon->gate = (struct log_gate){};
	daemon->logged_measures = 0;
	if (daemon->listener)
		server_set_access(daemon->listener, &options->access);
	daemon->window_end = MIN(daemon->window_end, clock_now() + options->interval);
	if (options->interval != old->interval)
		daemon->loop.window_at = clock_now();
	settings = daemon_pusher_settings(daemon);
	pusher_configure(daemon->monitor.pusher, &settings);
	options_unref(old);
	daemon_switch_profilers(daemon, &next);
	store_set_retention(daemon->monitor.store, daemon_retention(daemon));
	return NULL;
}

void daemon_reload(struct daemon *daemon)
{
	struct options *options = options_ref(NEW(struct options));
	struct loop_status *loop = &daemon->loop;
	_cleanup_(freep) char *why = NULL;

	options->has_main_config = daemon->options->has_main_config;
	notifier_send(&daemon->notifier, "RELOADING=1\nMONOTONIC_USEC=%lu", clock_now() / 1000);
	why = options_parse(options, daemon->argument_count, daemon->arguments) ?
		      xstrdup(options->error) :
		      options_apply(daemon, options);
	options_unref(options);
	snprintf(loop->reload_error, sizeof(loop->reload_error), "%s", why ?: "");
	loop->reloads += !why;
	loop->failed_reloads += why != NULL;
	if (!why)
		return daemon_announce(daemon, "reloaded: ");
	monitor_publish(&daemon->monitor, loop);
	log_at(LEVEL_ERROR, "%s. The old configuration stays", why);
	notifier_send(&daemon->notifier, "READY=1");
}

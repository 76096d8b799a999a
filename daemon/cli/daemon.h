/* What the daemon's loop and its reloads share. */
#pragma once

#include "daemon/cli/setup.h"
#include "daemon/cli/signals.h"
#include "daemon/service/archiver.h"
#include "daemon/service/server.h"
#include "daemon/service/watchdog.h"

/* A service manager is promised an exit within five seconds of its signal. */
#define NAMING_PATIENCE (2 * SECOND)

/* The profiler of one kind. */
struct running {
	struct profiler *profiler; /* NULL while the kind is off */
	struct options *options;   /* it points into these, which may be older than the daemon's */
	struct budget budget;
	uint64_t frequency;
};

#define running_foreach(running, daemon)                                  \
	for (typeof (&(daemon)->by_kind[0])(running) = (daemon)->by_kind; \
	     (running) < (daemon)->by_kind + KIND_COUNT; (running)++)     \
		if ((running)->profiler)

struct daemon {
	int argument_count;
	char **arguments;
	struct options *options;
	char *state_dir;

	struct signals signals;
	struct notifier notifier;
	int timer_keeper;
	struct running by_kind[KIND_COUNT];
	struct counters retired; /* of earlier profilers */
	uint64_t window_end;
	uint64_t scrape_end;

	struct archiver *archiver;
	struct server *listener;
	struct monitor monitor; /* has the store and the pusher */
	struct loop_news news;
	struct watchdog *watchdog;
	struct quality_meter meter;
	uint64_t addresses; /* in the windows that were passed on */
	struct log_gate gate;
	bool is_troubled;	    /* and that has been logged */
	unsigned int logged_causes; /* of degraded profiles */
};

/* Each returns 0, or an exit status with the cause and the fix in *@why. */
int daemon_start_profilers(struct daemon *daemon, char **why);
int daemon_listen(struct daemon *daemon, const struct options *options, char **why);

/* Hands a finished window to the store. Takes @profile. */
void daemon_pass_on(struct daemon *daemon, struct profile *profile);

/* Stops the profilers at @time, stores their windows, and destroys them. */
void daemon_retire_profilers(struct daemon *daemon, uint64_t time);

/* Frees options, unless the daemon or one of its profilers still has them. */
void daemon_release_options(const struct daemon *daemon, struct options *options);

struct pusher_settings daemon_pusher_settings(const struct daemon *daemon);
struct retention daemon_retention(const struct daemon *daemon);

/* Logs what the daemon does now, after @prefix, and tells the service manager that it is ready. */
void daemon_announce(struct daemon *daemon, const char *prefix);

/* Reads the configuration again. Unless all of it can be applied, none is. */
void daemon_reload(struct daemon *daemon);

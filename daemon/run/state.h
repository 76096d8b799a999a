/* What the daemon's loop and its reloads share. */
#pragma once

#include "daemon/http/server.h"
#include "daemon/run/archiver.h"
#include "daemon/run/compactor.h"
#include "daemon/run/profilers.h"
#include "daemon/run/signals.h"
#include "daemon/run/watchdog.h"

struct daemon {
	int argument_count;
	char **arguments;
	struct options *options;
	char *state_dir;

	struct signals signals;
	struct notifier notifier;
	struct profilers profilers;
	uint64_t window_end;
	uint64_t scrape_end;

	struct archiver *archiver;
	struct compactor *compactor;
	struct server *listener;
	struct monitor monitor; /* has the store and the pusher */
	struct loop_status loop;
	struct watchdog *watchdog;
	struct limiter limiter;
	struct quality_meter meter;
	uint64_t addresses; /* in the windows that were passed on */
	struct log_gate gate;
	bool is_troubled;	      /* and that has been logged */
	unsigned int logged_causes;   /* of degraded profiles */
	unsigned int logged_measures; /* of the CPU limit */
	uint64_t limited_at;
	uint64_t starts_at_release; /* of code, when its pages were last released */
};

/* Returns 0, or an exit status with the cause and the fix in *@why. */
int daemon_listen(struct daemon *daemon, const struct options *options, char **why);

/* Hands a finished window to the store. Takes @profile. */
void daemon_pass_on(struct daemon *daemon, struct profile *profile);

/* Switches to the profilers of @next, and stores the last windows of those that stop. */
void daemon_switch_profilers(struct daemon *daemon, const struct profilers *next);

struct pusher_settings daemon_pusher_settings(const struct daemon *daemon);
struct retention daemon_retention(const struct daemon *daemon);

/* Logs what the daemon does now, after @prefix, and tells the service manager that it is ready. */
void daemon_announce(struct daemon *daemon, const char *prefix);

/* The command after "--". Its child waits before exec, so that sampling misses nothing. */
#pragma once

#include "daemon/commands/account.h"
#include "daemon/config/options.h"
#include "daemon/kinds/pipeline.h"
#include "daemon/run/signals.h"

struct command {
	char **arguments;
	pid_t pid;
	int socket;
	bool is_subject;    /* it is what is profiled, and not only the timer */
	bool has_preloaded; /* it was given the heap library */
	bool has_ended;
	uint64_t peak_size; /* resident, of its largest process, once it has ended */
	int status;	    /* as waitpid() gives it */
};

/*
 * Forks the child, and selects it unless @options have a selection. Call this before there are
 * threads. @streams has a descriptor for each of CMD's three standard streams, or -1 to inherit it.
 * Returns 0, or logs why not and returns an exit status.
 */
int command_prepare(struct command *command, struct options *options, const struct account *account,
		    struct signals *signals, const int *streams);

/* Has CMD's interpreter read, if it has one. It must be called before command_start(). */
void command_prepare_runtime(const struct command *command, struct pipeline *pipeline);

/* Lets the child exec. Returns 0 once CMD runs, or logs why not and returns an exit status. */
int command_start(struct command *command);

bool command_has_ended(struct command *command);

/* Logs it and returns an exit status, if CMD was given the heap library and never loaded it. */
int command_check_preload(const struct command *command, const struct counters *counters);

/* Waits for CMD. Returns what to exit with, given lsprofd's own @status; negative for a signal. */
int command_finish(struct command *command, struct signals *signals, int status);

/* Ends and reaps a child that was never started. A running command is left alone. */
void command_deinit(struct command *command);

/* The command after "--". Its child waits before exec, so that sampling misses nothing. */
#pragma once

#include "daemon/commands/account.h"
#include "daemon/kinds/pipeline.h"
#include "daemon/run/signals.h"

struct command {
	char **arguments;
	pid_t pid;
	int socket;
	bool has_ended;
	int status; /* as waitpid() gives it */
};

/*
 * Call this before there are threads. @environment has NAME=VALUE strings to add, each ended by a
 * zero byte, and the list by another. With @redirect, CMD's standard output goes to standard error.
 */
int command_fork(struct command *command, char **arguments, char *environment,
		 const struct account *account, const struct signals *signals, bool redirect);

/* Has CMD's interpreter read, if it has one. It must be called before command_start(). */
void command_prepare_runtime(const struct command *command, struct pipeline *pipeline);

/* Lets the child exec. Returns 0 once CMD runs, or logs why not and returns an exit status. */
int command_start(struct command *command);

bool command_has_ended(struct command *command);

/* Ends and reaps a child that was never started. A running command is left alone. */
void command_deinit(struct command *command);

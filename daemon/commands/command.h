/* The command after "--". It is forked first and held, so that sampling meets its first
 * instruction. */
#pragma once

#include "daemon/commands/account.h"
#include "daemon/run/signals.h"

struct command {
	char **arguments;
	pid_t pid;
	int socket;
	bool has_ended;
	int status; /* as waitpid() gives it */
};

/*
 * Call it before there are threads. @settings are NAME=VALUE for its environment, each ended by a
 * zero byte, and the list by another. With @redirect, its standard output goes to standard error.
 */
int command_fork(struct command *command, char **arguments, char *settings,
		 const struct account *account, const struct signals *signals, bool redirect);

/* Lets it go. Returns 0 once it runs, or logs why it cannot and returns an exit status. */
int command_start(struct command *command);

bool command_has_ended(struct command *command);

/* One that was never started goes away; one that runs is left alone. */
void command_deinit(struct command *command);

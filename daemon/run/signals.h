/* Takes signals through a descriptor, and remembers how they were for a command. */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct signals {
	int fd;
	sigset_t old_mask;
	struct sigaction old_actions[3];
	int received; /* the last that asked to stop, or 0 */
	bool from_terminal;
	bool hangup_reloads; /* set before signals_init() */
	bool wants_reload;
	/* The terminal's SIGQUIT is then left to the command: a JVM prints its threads and goes on.
	 */
	bool has_command;
};

/* Call it before there are threads. */
int signals_init(struct signals *signals);
void signals_deinit(struct signals *signals);

/* In a child, puts everything back as it was. */
void signals_restore(const struct signals *signals);

/* Reads what has come. Returns whether any asked to stop. */
bool signals_poll(struct signals *signals);

/* Ends this process by a signal, without a core dump. */
void signals_die_by(int number);

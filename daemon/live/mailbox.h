/*
 * Carries windows and log lines to the thread that shows them. A sender never waits for that
 * thread: if it falls behind, the oldest windows and the newest lines are dropped.
 */
#pragma once

#include <pthread.h>

#include "daemon/common/log.h"
#include "daemon/live/recent.h"

#define MAX_MAIL_LINES 100

enum ending {
	ENDING_NOT_YET,
	ENDING_LAST_WINDOW, /* the chosen processes have ended, and a screen stays up */
	ENDING_TIME_IS_UP,
	ENDING_AT_ONCE,
};

struct mail {
	struct recent windows;
	VECTOR(char *) lines;
	size_t dropped_windows;
	enum ending ending;
};

struct mailbox {
	struct log_sink sink;
	pthread_mutex_t lock;
	int fd; /* can be read while there is mail */
	struct mail mail;
};

/* @bounds is empty. Returns a negative errno, and then needs mailbox_deinit() too. */
int mailbox_init(struct mailbox *mailbox, struct recent bounds);

/* Writes the lines that nobody took to standard error. */
void mailbox_deinit(struct mailbox *mailbox);

/* Takes @window over. */
void mailbox_send(struct mailbox *mailbox, struct profile *window);
void mailbox_end(struct mailbox *mailbox, enum ending ending);

/* Takes all that has come. The ending stays for later calls too. */
struct mail mailbox_take(struct mailbox *mailbox);
void mail_deinit(struct mail *mail);

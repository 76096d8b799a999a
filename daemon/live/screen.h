/*
 * The controlling terminal as a full screen. It gets its modes and its contents back however the
 * process ends, short of SIGKILL. A process has one screen, and one thread uses it.
 */
#pragma once

#include <poll.h>

#include "base/vector.h"
#include "daemon/views/terminal.h"

#define SCREEN_POLL_FDS 2

struct screen {
	int fd;	     /* does not block */
	int signals; /* those of job control, and SIGWINCH */
	struct terminal terminal;
	VECTOR(char *) lines;  /* as last drawn */
	struct buffer pending; /* what the terminal has not taken yet */
	bool is_stale;	       /* the caller must draw again */
	bool has_hung_up;
};

/*
 * Returns false unless standard output is the controlling terminal, and that can move its cursor.
 * Call it before there are threads. The terminal stays as it is until screen_enter().
 */
bool screen_open(struct screen *screen);

/* Ctrl-Z then has its usual effect. It may be called twice. */
void screen_close(struct screen *screen);

/* Takes the terminal over. Returns false if this job is in the background. */
bool screen_enter(struct screen *screen);
bool screen_is_entered(void);

/* Gives the terminal back within a second. Any thread or signal handler may call it, any time. */
void screen_leave(void);

/* Fills in SCREEN_POLL_FDS entries. */
void screen_poll_fds(const struct screen *screen, struct pollfd *ret);

/* Follows a resize, writes what is pending, and appends typed bytes. Ctrl-Z leaves the screen. */
void screen_serve(struct screen *screen, struct buffer *typed);

/* A slow terminal skips frames: the next is drawn only when it has taken the last. */
static inline bool screen_is_ready(const struct screen *screen)
{
	return screen_is_entered() && !screen->pending.count;
}

/* Rewrites the lines that differ from @frame, whose text is inert but for its styles. */
void screen_draw(struct screen *screen, const char *frame);

/* Has the next frame drawn whole, as after another program has written on the terminal. */
void screen_forget(struct screen *screen);

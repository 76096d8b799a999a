/* Shows the windows that come by mail, on a screen or as plain text, until it is told to end. */
#pragma once

#include "daemon/live/mailbox.h"
#include "daemon/live/screen.h"
#include "daemon/views/formats.h"
#include "proto/profile/filter.h"

struct display {
	struct mailbox *mailbox;
	struct screen *screen; /* open, or NULL for plain text on standard output */
	const char *title;
	struct filter filter; /* its patterns are borrowed */
	struct view view;     /* its keys, order and rows */
	struct recent bounds;

	/* Writes a file, and logs its name or why it could not. */
	void (*save)(void *context, const struct profile *profile);
	/* Called once the screen is gone for good, before anything else is printed. */
	void (*screen_left)(void *context);
	void *context;
};

/* It blocks, so give it a thread. It ends early if the user quits or the reader goes away. */
int display_run(const struct display *display);

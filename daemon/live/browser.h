/* Where the user is in the live profile, and what each key does. It touches no terminal. */
#pragma once

#include "daemon/live/page.h"
#include "daemon/live/recent.h"

#define MAX_BROWSER_DEPTH 64
#define MAX_SEARCH 64

/* The cursor stays on a row that the user has moved it to, as that row rises and falls. */
struct position {
	size_t table;
	size_t rows[MAX_PAGE_TABLES];
	size_t first_rows[MAX_PAGE_TABLES]; /* on the screen; drawing sets them */
	struct row_id chosen;
	char search[MAX_SEARCH + 1];
};

enum browser_mode {
	BROWSER_TABLES,
	BROWSER_SEARCH, /* keys are typed into the search */
	BROWSER_HELP,
};

/* What a key asks of the caller. */
enum browser_request {
	REQUEST_NOTHING,
	REQUEST_SAVE,
	REQUEST_QUIT,
};

/* Set the first four fields, and zero the others. */
struct browser {
	const char *title;
	struct filter filter; /* its patterns are borrowed */
	struct view view;
	struct recent recent;

	struct profile *profile; /* what is shown of the windows; NULL before the first */
	struct page page;
	struct row_id path[MAX_BROWSER_DEPTH];
	struct position positions[MAX_BROWSER_DEPTH + 1];
	size_t depth;
	size_t page_step; /* the rows that the cursor's table has on the screen; drawing sets it */
	enum browser_mode mode;
	bool is_paused;
	bool has_ended; /* no more windows will come */
};

void browser_deinit(struct browser *browser);

/* Shows the recent windows, unless it is paused. */
void browser_update(struct browser *browser);

void browser_resize(struct browser *browser, struct terminal terminal);
enum browser_request browser_press(struct browser *browser, int key);

static inline struct position *browser_position(struct browser *browser)
{
	return &browser->positions[browser->depth];
}

/* How far delivery has come, and the text that saves it. docs/history.md has the format. */
#pragma once

#include "base/ranges.h"

/* A window of which some samples need not be sent again. */
struct progress {
	uint64_t sequence;
	struct ranges done; /* as in a series_plan */
};

/* A zeroed position stands for a history that was never pushed. */
struct position {
	uint64_t next;	       /* this window and all later ones are pending */
	struct ranges pending; /* earlier windows that are pending too */
	VECTOR(struct progress) begun;
};

void position_deinit(struct position *position);

/* Appends the text. */
void position_format(const struct position *position, struct buffer *out);

/* Returns false, with *@ret zeroed, if the text is damaged. What follows its end is ignored. */
bool position_parse(const char *text, struct position *ret);

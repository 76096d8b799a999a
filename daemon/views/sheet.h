/* A sheet of text with a ranking's totals and tables, for a terminal or a pipe. */
#pragma once

#include "daemon/views/ranking.h"

struct sheet {
	const struct profile *profile;
	struct terminal terminal;
	struct ranking ranking;
	struct scale scale;
	int share_decimals;
	uint64_t whole;	     /* what 100% stands for */
	size_t longest_name; /* in bytes, where no terminal limits it; or 0 */
	bool has_marked_noise;
	FILE *out;

	/* Widths. On a narrow terminal, the bar goes first, and then the values. */
	int value_width, share_width;
	size_t bar_width;
};

/* Which numbers a row has. */
enum columns {
	COLUMNS_TOTAL, /* in a difference, the change */
	COLUMNS_SIDES, /* the same, and in a difference both sides */
	COLUMNS_SELF_TOTAL,
};

void sheet_init(struct sheet *sheet, const struct profile *profile, const struct view *view,
		FILE *out);
void sheet_deinit(struct sheet *sheet);

/* The title and the totals. Returns the number of lines. */
size_t sheet_write_header(struct sheet *sheet, const struct view *view);

void sheet_write_heading(const struct sheet *sheet, enum columns columns, const char *title);

/* @full is the value that fills the bar, or 0 for none. @prefix stands before the name. */
void sheet_write_row(struct sheet *sheet, enum columns columns, const struct rank *rank,
		     uint64_t full, const char *prefix);

/* The value and the share with which a row begins. Returns the columns written. */
size_t sheet_write_change(struct sheet *sheet, const uint64_t *sides);

/* Shortens @text, which may be any bytes, to the terminal. */
void sheet_write_line(const struct sheet *sheet, enum style style, const char *text);

/* Explains the mark of noise, if a row has had it. */
void sheet_write_legend(const struct sheet *sheet);

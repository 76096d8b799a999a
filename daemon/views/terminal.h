/* Text that is fitted to a terminal. The text must be inert already. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* A zeroed one is a file or a pipe, which gets everything, and no ornament. */
struct terminal {
	size_t columns;
	size_t rows;
	bool has_colour;
	bool has_unicode;
};

enum ink {
	INK_PLAIN,
	INK_BOLD,
	INK_FAINT,
	INK_RED,
	INK_BLUE,
	INK_YELLOW,
};

/* By the descriptor, and by TERM, NO_COLOR, COLUMNS, LINES and the locale's variables. */
struct terminal terminal_of(int fd);

void terminal_ink(const struct terminal *terminal, enum ink ink, FILE *out);

/* How many columns @text takes. */
size_t terminal_width(const char *text);

/* Writes @text, with its middle left out if it takes more than @columns. Returns what it took. */
size_t terminal_put(const struct terminal *terminal, const char *text, size_t columns, FILE *out);

/* The same, with its end left out. */
size_t terminal_put_start(const struct terminal *terminal, const char *text, size_t columns,
			  FILE *out);

/* Fills @columns with a solid bar, and a faint one that goes on to @total. Both are from 0 to 1. */
void terminal_bar(const struct terminal *terminal, size_t columns, double self, double total,
		  FILE *out);

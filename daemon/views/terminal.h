/* Text that is fitted to a terminal. The text must be inert already. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* A zeroed one stands for a file or a pipe: nothing is shortened or coloured. */
struct terminal {
	size_t columns;
	size_t rows;
	bool has_colour;
	bool has_unicode;
};

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_FAINT,
	STYLE_RED,
	STYLE_BLUE,
	STYLE_YELLOW,
};

/* Asks @fd, and reads TERM, NO_COLOR, COLUMNS, LINES and the locale's variables. */
struct terminal terminal_of(int fd);

void terminal_set_style(const struct terminal *terminal, enum style style, FILE *out);

/* How many columns @text takes. */
size_t terminal_width(const char *text);

/* Writes @text, without its middle if it is wider than @columns. Returns the columns written. */
size_t terminal_put(const struct terminal *terminal, const char *text, size_t columns, FILE *out);

/* The same, with its end left out. */
size_t terminal_put_start(const struct terminal *terminal, const char *text, size_t columns,
			  FILE *out);

/* Writes a whole line, shortened to the terminal. Here @text may be any bytes. */
void terminal_put_line(const struct terminal *terminal, enum style style, const char *text,
		       FILE *out);

/* Fills @columns with a solid bar, and a faint one that goes on to @total. Both are from 0 to 1. */
void terminal_bar(const struct terminal *terminal, size_t columns, double self, double total,
		  FILE *out);

/* Every option: its names, its help, and how its value is taken. */
#pragma once

#include "daemon/cli/options.h"

struct option_entry {
	const char *name;
	char letter;
	const char *value; /* what the help calls it; NULL for a switch */
	unsigned int modes;
	/* Returns NULL, or what the value should have been. @field is at @offset in the options. */
	const char *(*take)(struct options *options, void *field, const char *text);
	size_t offset;
	const char *help;
	const char *heading; /* in the help, before this entry */
};

/* The last has no name. */
extern const struct option_entry option_table[];

/* Adds a label, or replaces the one with this key. */
void options_set_label(struct options *options, const char *key, const char *value);

/* Gives @text, which was allocated, to the options. */
char *options_own(struct options *options, char *text);

/* Every option: its names, its help, and how its value is taken. */
#pragma once

#include "daemon/config/option_parsers.h"

/* Beside the modes that take it on their command line. */
enum option_flag {
	NOT_IN_FILES = 1 << 6,
	MAY_BE_EMPTY = 1 << 7, /* else an empty value in a file brings back the default */
	MAY_BE_SECRET = 1 << 8,
	FOR_SAMPLING = 1 << 9, /* a change starts a new profiler */
	FOR_SELECTION = 1 << 10,
	FOR_BACKEND = 1 << 11,
	FOR_SNAPSHOTS_TOO = 1 << 12, /* from the configuration */
};

struct option_entry {
	const char *name;
	char letter;
	const char *value; /* what the help calls it; NULL for a switch */
	unsigned int flags;
	option_taker *take;
	size_t offset; /* of its field in the options */
	const char *help;
	const char *heading; /* in the help, before this entry */
};

/* An option as it was given. */
struct setting {
	const struct option_entry *entry;
	const char *text;  /* NULL for a bare switch */
	const char *place; /* FILE:LINE, or NULL on the command line */
};

struct settings {
	VECTOR_FIELDS(struct setting);
};

/* The last has no name. */
extern const struct option_entry option_table[];

/* Adds a label, or replaces the one with this key. */
void options_set_label(struct options *options, const char *key, const char *value);

/* Gives @text, which was allocated, to the options. */
char *options_own(struct options *options, char *text);

/* Notes a mistake, unless there was an earlier one, and returns an exit status. */
_printf_(3) int options_refuse(struct options *options, const char *place, const char *format, ...);

/* The path of a systemd credential, or NULL. Outside a unit, @fallback has them. */
const char *options_find_credential(struct options *options, const char *name,
				    const char *fallback);

/* Each returns NULL if there is none. Of several settings, the last is found. */
const struct option_entry *option_by_name(const char *name);
const struct setting *settings_find(const struct settings *settings, const char *name);

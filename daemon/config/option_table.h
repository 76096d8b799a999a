/* Looks options up, in the table of option_list.h and among those that were given. */
#pragma once

#include "base/vector.h"
#include "daemon/config/option_entry.h"

/* An option as it was given. */
struct setting {
	const struct option_entry *entry;
	const char *text;   /* NULL for a bare switch */
	const char *origin; /* FILE:LINE, or NULL on the command line */
};

struct settings {
	VECTOR_FIELDS(struct setting);
};

/* The last has no name. */
extern const struct option_entry option_table[];

/* Each returns NULL if there is none. Of several settings, the last is found. */
const struct option_entry *option_by_name(const char *name);
const struct setting *settings_find(const struct settings *settings, const char *name);

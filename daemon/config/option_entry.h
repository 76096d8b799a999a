/* The description of one option. It needs no library, since packaging/generate.c reads it too. */
#pragma once

#include <stddef.h>

#include "daemon/config/command_table.h"

/* These share a word with the modes whose command line takes the option. */
enum option_flag {
	NOT_IN_FILES = 1 << 8,
	MAY_BE_EMPTY = 1 << 9,	 /* else an empty value in a file brings back the default */
	MAY_BE_SECRET = 1 << 10, /* so errors do not quote the value */
	FOR_SAMPLING = 1 << 11,	 /* a reload that changes the option restarts sampling */
	FOR_SELECTION = 1 << 12,
	FOR_BACKEND = 1 << 13,
	FOR_SNAPSHOTS_TOO = 1 << 14, /* a snapshot takes the option from the configuration */
	REPEATABLE = 1 << 15,
};

/* What a shell offers for a value that has no fixed choices. */
enum completion {
	COMPLETE_NOTHING,
	COMPLETE_FILE,
	COMPLETE_DIR,
	COMPLETE_PID,
	COMPLETE_USER,
	COMPLETE_UNIT,
};

struct options;

/* Stores @text in @field, which lies in @options. Returns NULL, or what to give instead. */
typedef const char *option_parser(struct options *options, void *field, const char *text);

struct option_entry {
	const char *name; /* also the configuration key */
	char letter;
	const char *value; /* the value's name, such as FILE; NULL for a switch */
	unsigned int flags;
	option_parser *parse;
	size_t offset;		   /* of the field in struct options */
	const char *default_value; /* parsed before anything that is given */

	const char *choices; /* with spaces between them */
	enum completion completion;
	const char *help;	  /* a phrase that stands alone */
	const char *default_text; /* describes a default that is not one fixed value */
	const char *details;	  /* sentences for the manual page and the reference, with `code` */
	const char *see;	  /* a link from the reference to another page of docs/ */

	/* Only on the first option of a group. */
	const char *group;
	const char *group_details;
};

/* What the help shows as the default, or NULL. */
static inline const char *option_default(const struct option_entry *entry)
{
	return entry->default_value ?: entry->default_text;
}

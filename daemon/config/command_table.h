/* The commands, their examples and the exit statuses. packaging/generate.c links this too. */
#pragma once

#include <stdbool.h>

enum mode {
	MODE_DAEMON = 1 << 0,
	MODE_SNAPSHOT = 1 << 1,
	MODE_CHECK = 1 << 2,
	MODE_STATUS = 1 << 3,
	MODE_REPORT = 1 << 4,
	MODE_PUSH = 1 << 5,
	MODE_TOP = 1 << 6,
	MODE_DUMP = 1 << 7,
};

#define MAX_EXAMPLES 4

struct example {
	const char *purpose;
	const char *line;
};

struct command_entry {
	enum mode mode;
	const char *name;
	bool is_subcommand; /* the name is typed as the first argument */
	bool takes_files;
	const char *usage;   /* what follows "lsprofd" */
	const char *summary; /* a phrase */
	const char *details; /* sentences, with `code` */
	const char *see;     /* a link from the reference to another page of docs/ */
	struct example examples[MAX_EXAMPLES + 1]; /* the last has no line */
};

struct exit_entry {
	int status;
	const char *meaning;
};

/* Each ends with a zeroed entry. */
extern const struct command_entry command_table[];
extern const struct exit_entry exit_table[];

#define EXIT_STATUS_WITH_COMMAND \
	"With CMD, lsprofd ends as CMD did, death by signal included, unless it gives 125, 126 or 127."

/* Each returns NULL if there is none. */
const struct command_entry *command_by_mode(enum mode mode);
const struct command_entry *subcommand_by_name(const char *name);

/* Where a profile goes: to a file that appears whole or not at all, or into a stream. */
#pragma once

#include "daemon/commands/output_file.h"
#include "daemon/views/formats.h"

struct output {
	const struct format *format;
	const struct account *owner;
	char *path; /* for messages */
	const char *remedy;
	struct output_file file;
	int stream;    /* a pipe, device or inherited file that is written in place; or -1 */
	int inherited; /* the caller's descriptor that the path names, or -1 */
	bool is_standard;
	bool is_generated; /* the name was not given, so no file may be replaced */
	bool is_gzipped;
};

/*
 * @path is "-" for standard output, or NULL for a new name. Both functions return 0, or log why
 * they cannot write and return an exit status.
 */
int output_open(struct output *output, const char *path, const struct format *format,
		const struct account *owner);

/* The same with a new name in the current folder, for a command that has no -o. */
int output_open_here(struct output *output, const struct format *format,
		     const struct account *owner);

/* Call this once. A stream is closed, so that its reader sees the end at once. */
int output_write(struct output *output, const struct profile *profile, struct view view);

/* Leaves nothing behind of a file that was not written. */
void output_deinit(struct output *output);

/* Where a profile goes. A file appears whole or not at all, and only its owner may read it. */
#pragma once

#include "daemon/cli/account.h"
#include "proto/formats.h"

struct output {
	const struct format *format;
	const struct account *owner;
	char *path;
	int fd;
	int directory;	 /* -1 if @fd is written in place */
	char *name;	 /* in the directory */
	char *temporary; /* its name there meanwhile, if it needs one */
	bool is_standard;
	bool is_generated; /* the name was not given, so no file may be replaced */
};

/*
 * @path is "-" for standard output, or NULL for a new name. Both functions return 0, or log why
 * they cannot write and return an exit status.
 */
int output_open(struct output *output, const char *path, const struct format *format,
		const struct account *owner);
int output_write(struct output *output, const struct profile *profile, struct view view);

/* Leaves nothing behind of a file that was not written. */
void output_deinit(struct output *output);

/* What lsprofd push sends: windows of the history, or files. It only reads, and takes no lock. */
#pragma once

#include "daemon/config/options.h"

struct push_input {
	struct window_file window; /* of a file, only the time and the duration */
	const char *path;	   /* NULL for a window of the history */
	struct buffer bytes;	   /* of a pipe, which cannot be read twice */
};

struct push_inputs {
	VECTOR_FIELDS(struct push_input); /* in the order in which they should be sent */
	int folder;			  /* starts as -1 */
};

/* Checks every file before any is sent. Returns 0, or logs and returns an exit status. */
int push_inputs_list(struct push_inputs *inputs, const struct options *options, size_t limit);
void push_inputs_deinit(struct push_inputs *inputs);

/* The read() of a window_source. @context is a struct push_inputs. Logs why it fails. */
int push_inputs_read(void *context, uint64_t index, size_t limit, struct profile **ret);

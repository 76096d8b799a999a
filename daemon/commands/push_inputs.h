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

/* Every file is checked here, before anything is sent. Returns 0, or logs and returns an exit
 * status. */
int push_inputs_list(struct push_inputs *inputs, const struct options *options, size_t limit);
void push_inputs_deinit(struct push_inputs *inputs);

/* A window_source's function, with the inputs and an index. It logs why it fails. */
int push_inputs_read(void *context, uint64_t index, size_t limit, struct profile **ret);

/*
 * Only a reader can tell which files of split DWARF it needs, and it can open none. So in the place
 * of its list it may send SPLIT_REQUEST and a link, and gets a descriptor for each candidate.
 */
#pragma once

#include <errno.h>

#include "symbolize/names/split_unit.h"
#include "symbolize/sandbox/child.h"

#define SPLIT_REQUEST (-EINPROGRESS)

/* The first member of what opens the files for the daemon. */
struct split_opener {
	/* Gives readable descriptors, which the caller closes. Returns their number. */
	int (*open)(struct split_opener *opener, const struct split_link *link,
		    struct open_file files[MAX_SPLIT_CANDIDATES]);
};

/* The daemon's side, once it has read SPLIT_REQUEST. Without an @opener there are no files. */
int split_request_answer(struct child *child, struct split_opener *opener);

/* The reader's side. If a file has changed while it was read, the reader sends -ESTALE and exits.
 */
struct split_source split_source_over(int socket);

/* Counts the descriptors that are open on other processes' files, against RLIMIT_NOFILE. */
#pragma once

#include "daemon/inspect/inspector.h"

struct descriptors {
	size_t count; /* with those that jobs are about to bring */
	size_t limit;
	struct inspector *inspector;
};

/* Raises the process's soft limit as far as is needed. */
void descriptors_init(struct descriptors *descriptors, struct inspector *inspector);

/* Closes a counted descriptor, if it is not -1, off the loop. */
void descriptors_close(struct descriptors *descriptors, int *fd);

/* Whether one more file may be opened now. */
bool descriptors_can_open(const struct descriptors *descriptors);

/* Whether a descriptor that is only for better names may be kept. */
bool descriptors_can_spare(const struct descriptors *descriptors);

/* Finds what a container is called, in the files that its runtime keeps on the node. */
#pragma once

#include "daemon/inspect/container_files.h"
#include "daemon/inspect/opener.h"

struct container_query {
	char id[CONTAINER_ID_LENGTH + 1];
	uint32_t pid;	       /* of a process in it */
	uint32_t session_user; /* whose user@.service has its cgroup, or 0 */
};

/* Copies the last id in a cgroup's name or path to @id. Returns whether there is one. */
bool container_id_find(const char *name, char id[CONTAINER_ID_LENGTH + 1]);

/*
 * Fills in *@ret, which starts zeroed, from root's files, or through @opener from those of the user
 * who runs the container. May block.
 */
bool container_look_up(struct opener *opener, const struct container_query *query,
		       struct container *ret);

/* What a process in a container tells of that container. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * A lower bound on the age of container @id: that of process @pid or of its oldest ancestor in the
 * same cgroups. Returns 0 if the process has exited or left the container. May block.
 */
uint64_t container_age(uint32_t pid, const char *id);

/* Whether lsprofd itself runs in container @id, which has process @pid. May block. */
bool container_is_own(uint32_t pid, const char *id);

/*
 * The user who runs container @id without root: the maker of the outermost user namespace of
 * process @pid. Returns 0 for root's container, and if the process has exited or left it.
 */
uint32_t container_owner(uint32_t pid, const char *id);

/* Tells a container that has only just started from one whose runtime will never name it. */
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

/* Tells a container that has only just started from one whose runtime will never name it. */
#pragma once

#include <stdint.h>

/*
 * For how long container @id has been running at least, by process @pid and those of its ancestors
 * that share its cgroups. It is 0 if the process has gone, or has left. It blocks.
 */
uint64_t container_age(uint32_t pid, const char *id);

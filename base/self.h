/* Copies of this program that do one job for it. */
#pragma once

#include <spawn.h>

/* Starts one in a session of its own, without the environment. Returns a negative errno. */
int self_spawn(char *const *arguments, const posix_spawn_file_actions_t *actions, pid_t *ret);

/* Makes this process the one to go if its cgroup or the host runs out of memory. */
void self_volunteer_for_oom(void);

/* Lowers a resource limit for good. Returns a negative errno. */
int self_limit(int resource, unsigned long value);

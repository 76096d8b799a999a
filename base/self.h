/* Starts and restricts child processes that are copies of this program. */
#pragma once

#include <spawn.h>

/* Starts a copy in a session of its own, without the environment. Returns a negative errno. */
int self_spawn(char *const *arguments, const posix_spawn_file_actions_t *actions, pid_t *ret);

/* The copy's first call. It keeps only the three standard descriptors. */
void self_begin(const char *name);

/* Makes this process the OOM killer's first choice. */
void self_volunteer_for_oom(void);

/* Lowers a resource limit for good. Returns a negative errno. */
int self_limit(int resource, unsigned long value);

/*
 * Unmaps the pages of code and constants that this process has touched, in its program and its
 * libraries. Most served only its start. They stay in the page cache, and come back at a touch.
 */
void self_release_code(void);

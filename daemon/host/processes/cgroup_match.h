/* Tells whether a task is in a cgroup that a user named, or below it. */
#pragma once

#include "daemon/host/processes/cgroups.h"

/*
 * A path below a mounted cgroup. It starts at the mount's inode, because in a cgroup namespace the
 * mount is not the root that the kernel side sees. Below that it goes by name, so it still holds
 * when a cgroup is removed and made again.
 */
struct cgroup_pattern {
	uint64_t hierarchy;
	uint64_t mount_inode;
	char *below;
};

struct cgroup_patterns {
	VECTOR_FIELDS(struct cgroup_pattern);
};

/*
 * @path is a directory under a cgroup mount, or a path as in /proc/PID/cgroup, which stands for
 * every hierarchy. Returns whether such a cgroup exists now.
 */
bool cgroup_patterns_add(struct cgroup_patterns *patterns, const char *path);

void cgroup_patterns_deinit(struct cgroup_patterns *patterns);

bool cgroup_patterns_match(const struct cgroup_patterns *patterns, const struct cgroup_set *set);

/* Whether any level is a unit that fits one of the globs, with or without ".service". */
bool cgroup_units_match(const struct string_vector *globs, const struct cgroup_set *set);

/* Whether the pod's name fits a glob, or NAMESPACE/POD fits one that has a slash. */
bool cgroup_pods_match(const struct string_vector *globs, const struct cgroup_set *set);

/* Whether the container's name fits a glob, or its id begins with one of 12 or more digits. */
bool cgroup_containers_match(const struct string_vector *globs, const struct cgroup_set *set);

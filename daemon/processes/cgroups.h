/* The sets of cgroups that samples have come from, and the labels that their paths give. */
#pragma once

#include "base/hashmap.h"
#include "base/vector.h"
#include "bpf/abi.h"

#define CONTAINER_ID_LENGTH 64

struct cgroup_name {
	uint64_t inode;
	char *text;
};

/* From the root down. Hierarchy 0 is the unified one. */
struct cgroup_path {
	uint64_t hierarchy;
	VECTOR(struct cgroup_name) levels;
};

/* One cgroup in each hierarchy. */
struct cgroup_set {
	uint64_t key;
	VECTOR(struct cgroup_path) paths;
	char *unit; /* the innermost systemd service or scope, or NULL */
	size_t unit_depth;
	char *service; /* its short name, if it is a service and holds no container */
	char container_id[CONTAINER_ID_LENGTH + 1];
	enum cgroup_verdict verdict;
	uint64_t last_used;
	bool retired; /* the kernel side has forgotten it */
};

struct cgroups {
	struct hashmap sets;
	int verdicts; /* the BPF map */
};

void cgroups_deinit(struct cgroups *cgroups);

void cgroups_add(struct cgroups *cgroups, const struct cgroup_record *record, size_t size);

/* NULL if it is unknown. Valid until cgroups_tend(). */
struct cgroup_set *cgroups_find(const struct cgroups *cgroups, uint64_t key);

/* Records a verdict, and tells the kernel side. */
void cgroups_set_verdict(const struct cgroups *cgroups, struct cgroup_set *set,
			 enum cgroup_verdict verdict);

/* Forgets idle sets. Call it about once a second. */
void cgroups_tend(struct cgroups *cgroups);

/* The sets of cgroups that samples have come from, and the labels that their paths give. */
#pragma once

#include "base/backoff.h"
#include "base/hashmap.h"
#include "base/vector.h"
#include "base/worker.h"
#include "bpf/abi/abi.h"
#include "daemon/inspect/containers.h"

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
	uint64_t version; /* changes with any of the texts, and is never reused */
	char *path;	  /* the one with the unit, or else the deepest */
	size_t path_rank;
	char *unit;	/* the innermost systemd service or scope, or NULL */
	char *instance; /* what follows its @, or NULL */
	char *service;	/* its short name, if it is a service and no runtime's; or NULL */
	char container_id[CONTAINER_ID_LENGTH + 1];
	uint32_t session_user; /* whose user@.service is above its container, or 0 */
	struct container container;
	bool is_nameless; /* its runtime has had time to name it; lookups go on, but rarely */
	bool is_own;	  /* lsprofd itself runs in the container */
	bool is_cut;	  /* a path is too deep, and lacks its upper levels */
	uint64_t first_seen;
	struct backoff lookups;			    /* of the container */
	uint64_t looking_since;			    /* or 0 */
	enum cgroup_verdict verdicts[MAX_SAMPLERS]; /* each lookup of the container clears them */
	uint64_t last_used;
	bool retired; /* the kernel side has forgotten it */
};

struct cgroups {
	struct hashmap sets;
	int verdict_maps[MAX_SAMPLERS]; /* 0 where there is no sampler */
	struct worker *lookup_worker;
	struct opener opener; /* for that worker's jobs */
	uint64_t versions;
};

void cgroups_deinit(struct cgroups *cgroups);

/* Takes a record that the programs of @sampler have sent. */
void cgroups_add(struct cgroups *cgroups, uint32_t sampler, const struct cgroup_record *record,
		 size_t size);

/* NULL if it is unknown. Valid until cgroups_periodic(). */
struct cgroup_set *cgroups_find(const struct cgroups *cgroups, uint64_t key);

/*
 * Looks for the name of the container, which has process @pid, if it is time. Returns false while
 * that is worth waiting for.
 */
bool cgroups_name_container(struct cgroups *cgroups, struct cgroup_set *set, uint32_t pid);

/* What finds the name of its container, which has process @pid. */
struct container_query cgroup_set_query(const struct cgroup_set *set, uint32_t pid);

/* Whether it is a container's whose name is expected soon. */
bool cgroup_set_may_get_named(const struct cgroup_set *set);

/*
 * Whether it is a container's whose name is unknown, however long that has been so. A container
 * that lsprofd runs in, and cannot see the runtime of, is the host to it and lacks nothing.
 */
bool cgroup_set_lacks_name(const struct cgroup_set *set);

/* Gives a sampler's number another map, or none. Its earlier verdicts are forgotten. */
void cgroups_set_verdict_map(struct cgroups *cgroups, uint32_t sampler, int map);

/* Records a verdict. The kernel side is told only one that @is_final, since it never asks again. */
void cgroups_set_verdict(const struct cgroups *cgroups, struct cgroup_set *set, uint32_t sampler,
			 enum cgroup_verdict verdict, bool is_final);

/* Forgets idle sets. Call it about once a second. */
void cgroups_periodic(struct cgroups *cgroups);

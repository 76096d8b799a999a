/*
 * A sample names its task's cgroups by one key. The first sample with a key also sends their
 * paths, since a short process is gone from /proc before the daemon could look.
 */
#pragma once

#include "bpf/programs/maps.bpf.h"

/*
 * How long a slot caches a verdict, in nanoseconds. After it has deleted a verdict from the map,
 * the daemon keeps that set of cgroups for longer than this.
 */
#define VERDICT_TTL 500000000

/* Sends the path of a cgroup. Returns whether the ring had room. */
GLOBAL int cgroup_send(uint32_t slot, uint64_t cgroup_address)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct cgroup *cgroup = (void *)cgroup_address;
	struct cgroup_record *record;
	uint64_t depth;

	if (!scratch)
		return false;
	record = &scratch->cgroup;
	record->key = scratch->sample.cgroups;
	record->hierarchy = BPF_CORE_READ(cgroup, root, hierarchy_id);
	for (depth = 0; depth < MAX_CGROUP_DEPTH && cgroup; depth++) {
		struct kernfs_node *node = BPF_CORE_READ(cgroup, kn);
		struct cgroup_level *level = &record->levels[depth];

		level->inode = BPF_CORE_READ(node, id);
		bpf_probe_read_kernel_str(level->name, sizeof(level->name),
					  BPF_CORE_READ(node, name));
		cgroup = (void *)BPF_CORE_READ(cgroup, self.parent);
	}
	OPAQUE(depth);
	if (depth > MAX_CGROUP_DEPTH)
		return false;
	return ring_send(scratch, &record->header, RECORD_CGROUP,
			 offsetof(struct cgroup_record, levels) +
				 depth * sizeof(record->levels[0]));
}

/* Visits a task's cgroup in each hierarchy, to send it or else to mix it into last_cgroups. */
GLOBAL int cgroups_visit(uint32_t slot, uint64_t css_set_address, uint32_t send)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct css_set *set = (void *)css_set_address;
	struct list_head *head = (void *)set + bpf_core_field_offset(set->cgrp_links);
	struct list_head *node = head;
	uint64_t key = 0;

	if (!scratch)
		return false;
	for (uint32_t i = 0; i < MAX_CGROUP_HIERARCHIES; i++) {
		struct cgrp_cset_link *link = NULL;
		struct cgroup *cgroup;

		node = BPF_CORE_READ(node, next);
		if (!node || node == head)
			break;
		link = (void *)node - bpf_core_field_offset(link->cgrp_link);
		cgroup = BPF_CORE_READ(link, cgrp);
		if (!send)
			key = (key ^ key >> 29 ^ BPF_CORE_READ(cgroup, kn, id)) * GOLDEN;
		else if (!cgroup_send(slot, (uint64_t)cgroup))
			return false;
	}
	if (!send)
		scratch->last_cgroups = key;
	return true;
}

/*
 * A css_set is freed and reused, so a cached address is trusted only if a process that had the set
 * then still has it. The parent counts too, since most short commands are sampled only once.
 */
INLINE bool cgroups_are_known(struct scratch *scratch, struct task_struct *task,
			      struct css_set *set)
{
	bool is_same = scratch->last_css_set == (uint64_t)set;
	uint64_t last_parent = scratch->last_parent_start_time;
	struct task_struct *parent;

	if (is_same && scratch->last_start_time == scratch->sample.identity.start_time)
		return true;
	scratch->last_css_set = (uint64_t)set;
	scratch->last_start_time = scratch->sample.identity.start_time;
	if (!config.cgroup_v1)
		return false;
	parent = BPF_CORE_READ(task, real_parent);
	scratch->last_parent_start_time =
		BPF_CORE_READ(parent, cgroups) == set ? BPF_CORE_READ(parent, start_time) : 0;
	return is_same && last_parent && last_parent == scratch->last_parent_start_time;
}

/* Sets the sample's cgroup key, and returns the daemon's verdict on it. */
INLINE enum cgroup_verdict cgroups_identify(struct scratch *scratch, struct task_struct *task)
{
	struct css_set *set = BPF_CORE_READ(task, cgroups);
	struct sample_record *sample = &scratch->sample;
	uint32_t *verdict, unjudged = CGROUP_UNJUDGED;

	/*
	 * The cache expires, since a process that moves twice may get a new set at the old address.
	 */
	if (!cgroups_are_known(scratch, task, set) ||
	    sample->header.time >= scratch->verdict_until) {
		if (config.cgroup_v1)
			cgroups_visit(scratch->slot, (uint64_t)set, false);
		else
			scratch->last_cgroups = BPF_CORE_READ(set, dfl_cgrp, kn, id);
		if (scratch->last_cgroups != sample->cgroups)
			scratch->verdict_until = 0;
	}
	sample->cgroups = scratch->last_cgroups;
	if (sample->header.time < scratch->verdict_until)
		return scratch->last_verdict;

	verdict = map_get(&verdicts, &sample->cgroups);
	if (verdict) {
		scratch->last_verdict = *verdict;
		scratch->verdict_until =
			scratch->last_verdict ? sample->header.time + VERDICT_TTL : 0;
		return scratch->last_verdict;
	}
	if (cgroups_visit(scratch->slot, (uint64_t)set, true))
		bpf_map_update_elem(&verdicts, &sample->cgroups, &unjudged, BPF_NOEXIST);
	else
		sample->cgroups = 0; /* the daemon must not judge by only some of the paths */
	return CGROUP_UNJUDGED;
}

/*
 * Drops the samples that the daemon cannot want, before any unwinding. Ids are matched here. Names
 * and cgroups are matched by the daemon at their first sample, and its verdict is cached here.
 */
#pragma once

#include "bpf/programs/cgroup.bpf.h"
#include "bpf/programs/task.bpf.h"

INLINE uint64_t *chosen_word(uint32_t id)
{
	uint64_t *block = array_get(&chosen, id / 64 / CHOSEN_BLOCK_WORDS);
	uint64_t index = id / 64;

	OPAQUE(index);
	return block ? &block[index % CHOSEN_BLOCK_WORDS] : NULL;
}

INLINE bool chosen_get(uint32_t id)
{
	uint64_t *word = chosen_word(id);

	return word && *word >> id % 64 & 1;
}

/* Addition is the one atomic operation of Linux 5.10. It is enough: an id has one creator. */
INLINE void chosen_set(uint32_t id, bool value)
{
	uint64_t *word = chosen_word(id);

	if (word && (*word >> id % 64 & 1) != value)
		ATOMIC_ADD(word, value ? 1UL << id % 64 : -(1UL << id % 64));
}

/* A child is chosen if its parent is. This also clears what an earlier owner of its id left. */
INLINE void select_inherit(struct task_struct *parent, struct task_struct *child)
{
	uint32_t id = task_id((uint64_t)child);
	uint32_t parent_id;

	if (!id)
		return;
	chosen_set(CHOSEN_THREAD(id), false);
	if (BPF_CORE_READ(child, group_leader) != child)
		return;
	parent_id = task_id((uint64_t)BPF_CORE_READ(parent, group_leader));
	chosen_set(id, parent_id && chosen_get(parent_id));
}

/* Fills in who the task is, and returns whether the daemon may want its sample. */
INLINE bool select_task(struct scratch *scratch, struct task_struct *task)
{
	struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct sample_record *sample = &scratch->sample;
	bool by_id = config.by_process || config.by_thread;
	enum cgroup_verdict verdict;

	sample->pid = task_id((uint64_t)leader);
	if (config.pid_namespace && !sample->pid)
		return false;
	sample->tid = task == leader ? sample->pid : (uint32_t)task_id((uint64_t)task);

	sample->flags = 0;
	if ((config.by_process && chosen_get(sample->pid)) ||
	    (config.by_thread && chosen_get(CHOSEN_THREAD(sample->tid))))
		sample->flags = SAMPLE_CHOSEN;
	else if (by_id && !config.by_cgroup && !config.by_name)
		return false;

	sample->identity.start_time = BPF_CORE_READ(leader, start_time);
	sample->identity.exec_id = BPF_CORE_READ(task, self_exec_id);
	verdict = cgroups_identify(scratch, task);
	if (verdict == CGROUP_EXCLUDED)
		return false;
	if (verdict == CGROUP_NEUTRAL && config.by_cgroup && !config.by_name && !sample->flags)
		return false;

	bpf_core_read(&sample->comm, COMM_SIZE, &leader->comm);
	bpf_core_read(&sample->thread_name, COMM_SIZE, &task->comm);
	return true;
}

/* What the daemon has published about the sampled process, or NULL. */
INLINE const struct process_entry *process_entry_find(const struct sample_record *sample)
{
	const struct process_entry *entry = map_get(&processes, &sample->pid);

	if (!entry || entry->identity.start_time != sample->identity.start_time ||
	    entry->identity.exec_id != sample->identity.exec_id)
		return NULL;
	return entry;
}

INLINE bool process_entry_ignores(const struct process_entry *entry,
				  const struct sample_record *sample)
{
	return (entry->ignored >> config.sampler * IGNORED_BITS & IGNORED_MASK) >
		       (sample->flags & SAMPLE_CHOSEN ? IGNORED_UNLESS_CHOSEN : IGNORED_NOT) &&
	       entry->cgroups == sample->cgroups && entry->comm.words[0] == sample->comm.words[0] &&
	       entry->comm.words[1] == sample->comm.words[1];
}

/* Takes the user stack and the labels of a sample, of whatever kind, and sends it. */
#pragma once

#include "bpf/programs/compat.bpf.h"
#include "bpf/programs/copy.bpf.h"
#include "bpf/programs/select.bpf.h"
#include "bpf/programs/start.bpf.h"
#include "bpf/unwind/fiber.h"

#ifdef RUNTIME
#include "bpf/programs/runtimes.bpf.h"
#else
#define runtime_open(slot, number, base) false
#define runtime_sample(slot) false
#endif

INLINE struct found_labels *labels_of(walk_handle slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	return scratch ? &scratch->labels.found : NULL;
}

#include "bpf/unwind/labels.h"

/* Call it before the walk, which changes the registers. */
GLOBAL int labels_send(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	uint64_t size;

	if (!scratch)
		return 0;
	size = labels_read(slot, &scratch->labels.found, &scratch->label_source,
			   task_thread_pointer((void *)bpf_get_current_task()),
			   scratch->walk.state.registers[ARCH_GO_G]);
	if (!size)
		return 0;
	size += offsetof(struct labels_record, found);
	OPAQUE(size);
	if (size <= sizeof(struct labels_record))
		ring_send(scratch, &scratch->labels.header, RECORD_LABELS, size);
	return 0;
}

/*
 * Walks on from the published tables, and returns STOP_NEED_TABLE where they do not reach. What was
 * walked before stays only if it was by the same tables.
 */
INLINE enum stop walk_published(struct scratch *scratch)
{
	enum stop stop = walk_stack(scratch->slot);
	const struct process_entry *entry;

	/*
	 * The daemon changes a process's entry before it reuses any page that the entry leads to.
	 * So if the entry is unchanged, all that the walk has read was valid.
	 */
	entry = process_entry_find(&scratch->sample);
	if (entry && entry->generation == scratch->sample.generation)
		return stop;
	scratch->walk.state = scratch->first_state;
	scratch->depth = scratch->sample.kernel_depth;
	scratch->sample.generation = 0;
	return STOP_NEED_TABLE;
}

INLINE enum stop walk_begin(struct scratch *scratch, const struct process_entry *entry)
{
	if (!entry || !entry->generation)
		return STOP_NEED_TABLE;
	scratch->sample.generation = entry->generation;
	scratch->regions = entry->regions;
	scratch->region.start = scratch->region.end = 0;
	scratch->first_state = scratch->walk.state;
	rule_cache_prefetch(scratch->slot);
	return walk_published(scratch);
}

/* Whether the native walk waits at a frame that the runtime takes over, and can go on now. */
INLINE bool runtime_has_stopped_walk(struct scratch *scratch, enum stop stop, bool has_frames)
{
	scratch->has_runs = true;
	if (!has_frames)
		scratch->taken_size = scratch->takes_generated = 0;
	return stop == STOP_NEED_TABLE && scratch->sample.generation && scratch->is_at_run;
}

INLINE void stack_pointers_send(struct scratch *scratch)
{
	uint64_t depth = scratch->depth - scratch->sample.kernel_depth;

	OPAQUE(depth);
	if (depth <= MAX_USER_FRAMES)
		ring_send(scratch, &scratch->stack_pointers.header, RECORD_STACK_POINTERS,
			  offsetof(struct stack_pointers_record, halves) +
				  depth * sizeof(uint32_t));
}

/* For a walk that has given STOP_BAD_FRAME. Returns an enum stop. */
GLOBAL int walk_end_judge(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	if (!scratch)
		return STOP_BAD_FRAME;
	stack_place_find(&scratch->walk.place, scratch, (void *)bpf_get_current_task());
	return fiber_end_judge(slot, &scratch->walk.state, &scratch->walk.place, &scratch->sample);
}

/* Returns whether the daemon may want the task's sample. Set its time first. */
INLINE bool sample_begin(struct scratch *scratch, uint32_t slot, struct task_struct *task)
{
	struct sample_record *sample = &scratch->sample;
	const struct process_entry *entry;

	scratch->slot = sample->header.slot = slot;
	sample->header.type = RECORD_SAMPLE;
	if (!select_task(scratch, task))
		return false;
	entry = process_entry_find(sample);
	if (entry && process_entry_ignores(entry, sample))
		return false;
	sample->generation = sample->program = sample->more_ticks = 0;
	scratch->depth = sample->kernel_depth = 0;
	scratch->misses = 0;
	return true;
}

/* @size is what the helper that filled in the frames has returned. */
INLINE void sample_note_kernel_stack(struct scratch *scratch, long size)
{
	scratch->depth = scratch->sample.kernel_depth =
		size > 0 ? (uint64_t)size / sizeof(uint64_t) : 0;
}

/* Notes what kind of task it is, and returns whether it has a user stack. */
INLINE bool task_classify(struct task_struct *task, struct sample_record *sample)
{
	uint32_t flags = BPF_CORE_READ(task, flags);

	if (flags & PF_KTHREAD || !sample->pid) {
		sample->flags |= SAMPLE_KERNEL_THREAD;
		return false;
	}
	if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) {
		sample->flags |= SAMPLE_IN_EXEC;
		return false;
	}
	/* An exiting thread wakes the one that joins it, which may free or reuse its stack. */
	return !(flags & (kernel_worker_flags() | PF_EXITING));
}

/*
 * Returns STOP_NONE if there is a user stack to walk. @context is the timer's, if that has
 * interrupted user code; @typed is as in task_saved_registers().
 */
INLINE enum stop user_stack_find(struct bpf_perf_event_data *context, struct task_struct *task,
				 struct task_struct *typed, struct scratch *scratch)
{
	struct sample_record *sample = &scratch->sample;
	enum stop stop;

	if (!task_classify(task, sample))
		return STOP_NO_USER_STACK;
	stop = task_load_registers(context, task, typed, scratch);
	if (stop != STOP_COMPAT)
		return stop;
	sample->flags |= SAMPLE_COMPAT;
	return STOP_NONE;
}

/*
 * The sample's task must be the current one. The native walk stops at the first frame that the
 * runtime takes over, and goes on once the runtime's walker has found where each run ends.
 */
INLINE enum stop user_stack_walk(struct scratch *scratch)
{
	const struct process_entry *entry = process_entry_find(&scratch->sample);
	bool has_runtime, is_published = entry && entry->runtime;
	enum stop stop;

	if (scratch->sample.flags & SAMPLE_COMPAT)
		return compat_walk(scratch->slot);
	if (entry && entry->labels.kind) {
		scratch->label_source = entry->labels;
		labels_send(scratch->slot);
	}
	scratch->stack_buffer_size = scratch->taken_size = 0;
	scratch->takes_generated = scratch->has_runs = scratch->is_at_run = false;
	scratch->first_stack_pointer = scratch->walk.state.registers[ARCH_SP];
	has_runtime = runtime_open(scratch->slot, entry ? entry->runtime : 0,
				   entry ? entry->runtime_base : 0);
	stop = walk_begin(scratch, entry);
	/* A stack that is whole has had no frame for the runtime to take over. */
	has_runtime &= !scratch->taken_size || stop != STOP_WHOLE;
	if (has_runtime) {
		has_runtime = runtime_sample(scratch->slot);
		if (runtime_has_stopped_walk(scratch, stop, has_runtime))
			stop = walk_published(scratch);
	}
	if (stop == STOP_BAD_FRAME)
		stop = walk_end_judge(scratch->slot);
	if (has_runtime)
		stack_pointers_send(scratch);
	if (stop != STOP_NEED_TABLE)
		return stop;
	if (!is_published)
		scratch->sample.program = task_program_key((void *)bpf_get_current_task());
	if (!scratch->sample.generation)
		start_send(scratch->slot);
	stop = copy_stack(scratch->slot);
	if (stop != STOP_NEED_TABLE)
		frame_record(scratch, scratch->walk.state.pc);
	return stop;
}

/*
 * A new executable wakes the daemon at once, since its process may soon exit and its file be
 * deleted. One that has been overwritten is new too, though it may have the same key.
 */
GLOBAL int program_is_new(uint64_t key)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	uint64_t version = key + inode_change_stamp(BPF_CORE_READ(task, mm, exe_file, f_inode));
	uint64_t index = key, before;

	OPAQUE(index);
	before = variables.recent_programs[index % MAX_EXECUTABLES];
	variables.recent_programs[index % MAX_EXECUTABLES] = version;
	return key && version != before;
}

/* The daemon drains in batches, unless the ring is filling or it has files to open. */
INLINE bool sample_output(struct scratch *scratch)
{
	struct sample_record *sample = &scratch->sample;
	bool wake = ring_used() > config.ring_size / 4;
	uint64_t depth = scratch->depth;

	if (sample->stop == STOP_NEED_TABLE) {
		if (program_is_new(sample->program) ||
		    sample->header.time > variables.last_copy_time + variables.copy_wake_gap)
			sample->flags |= SAMPLE_URGENT;
		variables.last_copy_time = sample->header.time;
	}
	sample->user_depth = depth - sample->kernel_depth;
	OPAQUE(depth);
	if (depth > MAX_KERNEL_FRAMES + MAX_USER_FRAMES)
		return false;
	return !bpf_ringbuf_output(&ring, sample, sizeof(*sample) + depth * sizeof(uint64_t),
				   wake || sample->flags & SAMPLE_URGENT ? BPF_RB_FORCE_WAKEUP :
									   BPF_RB_NO_WAKEUP);
}

/* Counts the weight of a sample that cannot be sent. */
INLINE void sample_lose(struct slot_counters *counts, const struct sample_record *sample)
{
	uint64_t weight = sample->weight,
		 uncounted = sample->header.time - variables.sleepers_listed_at;

	if (config.is_wall && sample->wait.length > uncounted + variables.shortest_sleep &&
	    weight > uncounted)
		weight = uncounted;
	counts->lost.samples += 1 + sample->more_ticks;
	counts->lost.weight += weight;
	counts->lost.part += config.is_heap	 ? sample->allocation.objects :
			     sample->wait.length ? weight :
						   0;
}

/* Returns whether the ring had room. */
INLINE bool sample_send(struct scratch *scratch)
{
	struct slot_counters *counts = array_get(&counters, scratch->slot);
	const struct sample_record *sample = &scratch->sample;
	bool is_sent = sample_output(scratch);

	if (!counts)
		return is_sent;
	if (!is_sent)
		sample_lose(counts, sample);
	counts->samples++;
	counts->frames += sample->user_depth;
	counts->misses += scratch->misses;
	counts->time += bpf_ktime_get_ns() - sample->header.time;
	return is_sent;
}

/* Finds the sampled process's runtime, and runs the one walker that this object is built with. */
#pragma once

#include "bpf/programs/task.bpf.h"
#include "bpf/programs/walk.bpf.h"

#define MAX_LIBRARIES 256

/* From the dynamic loader's public struct r_debug and struct link_map. */
#define LOADER_FIRST_LIBRARY 8

struct loaded_library {
	uint64_t base;
	uint64_t name;
	uint64_t dynamic;
	uint64_t next;
};

/* The other half of the ring is kept for samples. */
INLINE bool piece_send(walk_handle slot, struct runtime_walk *walk, uint64_t size)
{
	struct scratch *scratch = array_get(&scratches, slot);

	OPAQUE(size);
	return scratch && size <= PIECE_SIZE && ring_used() <= config.ring_size / 2 &&
	       ring_send(scratch, &walk->piece.header, RECORD_PIECE,
			 offsetof(struct piece_record, piece.bytes) + size);
}

INLINE bool frames_send(walk_handle slot, struct runtime_walk *walk, uint64_t count)
{
	struct scratch *scratch = array_get(&scratches, slot);

	OPAQUE(count);
	return scratch && count <= FRAMES_PER_RECORD &&
	       ring_send(scratch, &walk->frames.header, RECORD_INTERPRETED,
			 offsetof(struct interpreted_record, frames) +
				 count * sizeof(struct interpreted_frame));
}

INLINE uint64_t *defined_keys(uint64_t key)
{
	return array_get(&defined, (key >> 32) % KEY_SETS);
}

#include "bpf/runtimes/walkers.h"

/* Sets the walk's base to that of the library whose dynamic section is where the runtime's is. */
GLOBAL int runtime_library_find(uint32_t slot, uint64_t link)
{
	struct runtime_walk *walk = walk_of(slot);
	struct loaded_library library = {};

	for (uint32_t i = 0; walk && i < MAX_LIBRARIES && link; i++, link = library.next) {
		if (!target_read(&library, sizeof(library), link))
			break;
		walk->end.base = library.base;
		if (library.dynamic - library.base == walk->runtime.dynamic)
			return true;
	}
	return false;
}

INLINE bool runtime_load(struct runtime_walk *walk, uint32_t number)
{
	const struct runtime *runtime = array_get(&runtimes, number);

	if (!runtime || !runtime_is_built(runtime->kind))
		return false;
	walk->runtime = *runtime;
	walk->end.runtime = number;
	return true;
}

/*
 * For a process that the daemon has not published yet: assumes the runtime of its executable's
 * other processes.
 */
GLOBAL int runtime_guess(uint32_t slot)
{
	struct runtime_walk *walk = walk_of(slot);
	struct task_struct *task = (void *)bpf_get_current_task();
	uint64_t key = task_program_key(task), base;
	const struct program_entry *entry = map_get(&programs, &key);

	if (!walk || !entry || !runtime_load(walk, entry->runtime))
		return false;
	base = BPF_CORE_READ(task, mm, start_code) - entry->code_start;
	walk->end.base = base;
	return !entry->loader_slot ||
	       runtime_library_find(slot, target_word(target_word(base + entry->loader_slot) +
						      LOADER_FIRST_LIBRARY));
}

/*
 * arm64's kernel saves the thread pointer only at a context switch, so a new program's main thread
 * still has the last program's. But glibc has told the kernel of a list in the thread's control
 * block, which ends at the thread pointer.
 */
INLINE void thread_pointer_find(struct runtime_walk *walk, struct task_struct *task)
{
	uint64_t list = 0;

	walk->thread_pointer = task_thread_pointer(task);
	if (ARCH_HAS_LINK_REGISTER && walk->is_main_thread &&
	    bpf_core_field_exists(task->robust_list))
		list = (uint64_t)BPF_CORE_READ(task, robust_list);
	walk->is_thread_pointer_low = list && walk->thread_pointer - list >= MAX_THREAD_BLOCK_SIZE;
	if (walk->is_thread_pointer_low)
		walk->thread_pointer = list;
}

/*
 * Call it before the native walk. @number is that of the published runtime, or 0: the daemon
 * publishes one only once a stack has led into it. Returns whether the process has this runtime.
 */
GLOBAL int runtime_open(uint32_t slot, uint32_t number, uint64_t base)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct runtime_walk *walk = walk_of(slot);
	const volatile uint64_t *clearings = array_get(&defined, KEY_EPOCH_SET);
	const struct sample_record *sample;

	if (!scratch || !walk || !clearings)
		return false;
	PREFETCH(walk, offsetof(struct runtime_walk, state));
	PREFETCH(walk->recent_keys, sizeof(walk->recent_keys));
	PREFETCH_FIELD(walk->frames.header.time);
	walk->epoch = *clearings + 1;
	walk->end.base = base;
	if (number ? !runtime_load(walk, number) : !runtime_guess(slot))
		return false;
	sample = &scratch->sample;
	walk->host_seed = config.seed;
	walk->seed = key_mix(key_mix(config.seed, sample->pid), sample->identity.start_time);
	walk->seed = key_mix(key_mix(walk->seed, sample->identity.exec_id), walk->end.runtime);
	runtime_prepare(slot, walk);
	scratch->taken_start = walk->end.code_start;
	scratch->taken_size = walk->end.code_size;
	scratch->takes_generated = runtime_takes_generated(&walk->runtime);
	if (!scratch->taken_size)
		walk->state = scratch->walk.state;
	return true;
}

/* Call it when the native walk has stopped. Returns whether it has sent anything. */
GLOBAL int runtime_sample(uint32_t slot)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct scratch *scratch = array_get(&scratches, slot);
	struct runtime_walk *walk = walk_of(slot);

	if (!scratch || !walk)
		return false;
	if (scratch->taken_size) {
		walk_load_registers(slot);
		walk->state = scratch->walk.state;
	}
	walk->tid = scratch->sample.tid;
	walk->stack_pointer = scratch->first_stack_pointer;
	walk->is_main_thread = scratch->sample.tid == scratch->sample.pid;
	if (walk->is_main_thread)
		walk->main_stack_top = BPF_CORE_READ(task, mm, start_stack);
	thread_pointer_find(walk, task);
	if (!walk->thread_pointer || !runtime_walk(slot, walk))
		return false;
	if (walk->is_urgent)
		scratch->sample.flags |= SAMPLE_URGENT;
	return true;
}

/* Hands a walk that lacks a table to the daemon: the registers, and the rest of the stack. */
#pragma once

#include "bpf/programs/task.bpf.h"
#include "bpf/programs/walk.bpf.h"

/* Sends the bytes from @address up to @end or the end of their chunk. */
GLOBAL int copy_chunk(uint32_t slot, uint64_t address, uint64_t end)
{
	struct scratch *scratch = array_get(&scratches, slot);
	uint64_t size = STACK_CHUNK_SIZE - address % STACK_CHUNK_SIZE;

	/* The other half of the ring is kept for samples. */
	if (!scratch || ring_used() > config.ring_size / 2)
		return CHUNK_NO_ROOM;
	if (size > end - address)
		size = end - address;
	OPAQUE(size);
	if (size > STACK_CHUNK_SIZE ||
	    bpf_probe_read_user(scratch->chunk.bytes, size, (const void *)address))
		return CHUNK_ABSENT;
	scratch->chunk.address = address;
	if (!ring_send(scratch, &scratch->chunk.header, RECORD_CHUNK,
		       offsetof(struct chunk_record, bytes) + size))
		return CHUNK_NO_ROOM;
	return CHUNK_SENT;
}

INLINE volatile uint32_t *chunk_count_of(walk_handle slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	return scratch ? &scratch->chunks : NULL;
}

#include "bpf/unwind/copy.h"

/* Finds the stacks that the rest of the walk in @scratch needs. */
INLINE void stack_place_find(struct stack_place *place, const struct scratch *scratch,
			     struct task_struct *task)
{
	place->sp = scratch->walk.state.registers[ARCH_SP];
	place->go_g = scratch->walk.state.registers[ARCH_GO_G];
	place->is_main = scratch->sample.pid == scratch->sample.tid;
	place->main_top = BPF_CORE_READ(task, mm, start_stack);
	place->signal_stack = BPF_CORE_READ(task, sas_ss_sp);
	place->signal_size = BPF_CORE_READ(task, sas_ss_size);
	place->thread_pointer = task_thread_pointer(task);
}

/* If the walk stands in generated code, that code has to show where its frame is. */
INLINE bool copy_code(uint32_t slot, uint64_t pc)
{
	uint64_t line = pc & ~(CODE_LINE - 1UL);

	return copy_range(slot, line - 4UL * CODE_LINE, line + 12UL * CODE_LINE, 2);
}

/* Returns STOP_NEED_TABLE, or STOP_BUSY if the ring has no room. */
GLOBAL int copy_stack(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);

	if (!scratch)
		return STOP_BUSY;
	walk_load_registers(slot);
	frame_record_users_sync(slot);
	stack_place_find(&scratch->walk.place, scratch, (void *)bpf_get_current_task());
	if (!ring_send(scratch, &scratch->walk.header, RECORD_REGISTERS, sizeof(scratch->walk)))
		return STOP_BUSY;
	return copy_stacks(slot, &scratch->walk.place) && copy_code(slot, scratch->walk.state.pc) ?
		       STOP_NEED_TABLE :
		       STOP_BUSY;
}

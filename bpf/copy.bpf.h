/* Hands a walk that lacks a table to the daemon: the registers, and the rest of the stack. */
#pragma once

#include "bpf/task.bpf.h"
#include "bpf/walk.bpf.h"

/* A thread's stack is taken to be at most this long. */
#define MAX_STACK_SIZE (64UL << 20)

/* How much is copied of a stack whose end is unknown, such as a coroutine's. */
#define UNKNOWN_STACK_SIZE (8UL * STACK_CHUNK_SIZE)

/* A large array that was never touched is a run of absent chunks; each costs a fault. */
#define MAX_ABSENT_CHUNKS 80

/* Of a longer stack the root is copied too. Ruby's threads have a frame of 1 MiB just before it. */
#define ROOT_CHUNKS 4UL

enum chunk_result {
	CHUNK_SENT,
	CHUNK_ABSENT,
	CHUNK_NO_ROOM,
};

/* Sends the bytes from @address up to @end or the end of their chunk. */
GLOBAL int copy_chunk(uint32_t cpu, uint64_t address, uint64_t end)
{
	struct scratch *scratch = array_get(&scratches, cpu);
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

/* Sends up to @limit chunks between two addresses. Returns whether the ring had room. */
GLOBAL int copy_range(uint32_t cpu, uint64_t address, uint64_t end, uint32_t limit)
{
	/* Counted in memory that the verifier does not follow, or it would try each sum. */
	struct scratch *scratch = array_get(&scratches, cpu);

	if (!scratch)
		return false;
	scratch->chunks = 0;
	for (uint32_t i = 0; i < MAX_STACK_CHUNKS + MAX_ABSENT_CHUNKS; i++) {
		int result;

		if (address >= end || scratch->chunks >= limit)
			break;
		result = copy_chunk(cpu, address, end);
		if (result == CHUNK_NO_ROOM)
			return false;
		scratch->chunks += result == CHUNK_SENT;
		address = (address | (STACK_CHUNK_SIZE - 1)) + 1;
	}
	return true;
}

/*
 * A Go thread on its system stack has its callers on a goroutine's. Nothing says yet that this is
 * Go, but g and m point at each other as little else does.
 */
GLOBAL int copy_goroutine(uint32_t cpu, uint64_t g, uint64_t sp)
{
	uint64_t thread = user_word(g + GO_THREAD);

	if (!thread || user_word(user_word(thread) + GO_THREAD) != thread)
		return true;
	if (!copy_range(cpu, g, g + GO_HEAD_SIZE, 2) ||
	    !copy_range(cpu, thread, thread + GO_CURRENT_HIGHEST + 8, 2))
		return false;
	for (uint64_t offset = GO_CURRENT_LOWEST; offset <= GO_CURRENT_HIGHEST; offset += 8) {
		uint64_t goroutine = user_word(thread + offset), low, high;

		if (!goroutine || user_word(goroutine + GO_THREAD) != thread)
			continue;
		low = user_word(goroutine + GO_STACK_LOW);
		high = user_word(goroutine + GO_STACK_HIGH);
		if (sp - low < high - low)
			return true;
		if (high - low > 2 * UNKNOWN_STACK_SIZE)
			low = high - 2 * UNKNOWN_STACK_SIZE;
		return copy_range(cpu, goroutine, goroutine + GO_HEAD_SIZE, 2) &&
		       copy_range(cpu, low, high, MAX_STACK_CHUNKS);
	}
	return true;
}

INLINE bool stack_holds(uint64_t top, uint64_t sp)
{
	return top - sp < MAX_STACK_SIZE;
}

/* Returns STOP_NEED_TABLE, or STOP_BUSY if the ring has no room. */
GLOBAL int copy_stack(uint32_t cpu)
{
	struct scratch *scratch = array_get(&scratches, cpu);
	struct task_struct *task = (void *)bpf_get_current_task();
	uint64_t main_top = BPF_CORE_READ(task, mm, start_stack);
	uint64_t signal_stack = BPF_CORE_READ(task, sas_ss_sp);
	uint64_t signal_size = BPF_CORE_READ(task, sas_ss_size);
	uint64_t sp, start, top;
	bool sent;

	if (!scratch)
		return STOP_BUSY;
	for (uint32_t number = 0; number < ARCH_REGISTERS; number++)
		if (scratch->walk.state.saved >> number & 1)
			walk_load_register(cpu, number);
	if (!ring_send(scratch, &scratch->walk.header, RECORD_REGISTERS, sizeof(scratch->walk)))
		return STOP_BUSY;

	/* glibc and musl put a thread's control block just above its stack. */
	sp = scratch->walk.state.registers[ARCH_SP];
	top = scratch->sample.pid == scratch->sample.tid || stack_holds(main_top, sp) ?
		      main_top :
		      task_thread_pointer(task);
	start = (sp - ARCH_RED_ZONE) & ~7UL;

	if (sp - signal_stack < signal_size)
		/* What the signal interrupted is most likely near the top of the usual stack. */
		sent = copy_range(cpu, start, signal_stack + signal_size, MAX_STACK_CHUNKS / 2) &&
		       copy_range(cpu, top - MAX_STACK_CHUNKS / 4UL * STACK_CHUNK_SIZE, top,
				  MAX_STACK_CHUNKS / 2);
	else
		sent = copy_range(cpu, start, stack_holds(top, sp) ? top : sp + UNKNOWN_STACK_SIZE,
				  MAX_STACK_CHUNKS);
	if (sent && stack_holds(top, sp) &&
	    top - sp > (uint64_t)MAX_STACK_CHUNKS * STACK_CHUNK_SIZE)
		sent = copy_range(cpu, top - ROOT_CHUNKS * STACK_CHUNK_SIZE, top, ROOT_CHUNKS + 1);
	sent = sent && copy_goroutine(cpu, scratch->walk.state.registers[ARCH_GO_G], sp);
	return sent ? STOP_NEED_TABLE : STOP_BUSY;
}

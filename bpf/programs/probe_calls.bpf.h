/*
 * Follows the calls of an allocator through uprobes on its entries and its return instructions, and
 * picks the allocations to sample. It only reads the process. All of this is inlined, since its
 * program makes a tail call.
 */
#pragma once

#include "bpf/programs/heap.bpf.h"

/* An exception or a longjmp leaves a call open. Past these limits, a call is not nested in it. */
#define MAX_NESTED_CALLS 8
#define MAX_NESTED_STACK 16384

/* How far below the stack pointer at its entry a function keeps its return address, in words. */
#define RETURN_ADDRESS_PLACES (ARCH_HAS_LINK_REGISTER ? 64 : 1)

/* The interval doubles at each such part of the table of allocations, after the first few. */
#define TABLE_PARTS 32
#define UNTHINNED_PARTS 8

/* A thread's outermost call that allocates. */
struct open_call {
	uint64_t sp; /* at its entry; 0 if there is no such call */
	uint64_t return_address;
	uint64_t entry;
	uint64_t size;
	uint64_t first_argument;
	uint64_t old_serial; /* of the sampled block that it resizes, or 0 */
	int64_t entered_at;
	uint32_t role;
	uint32_t nested;
};

struct probed_thread {
	struct thread_cost cost;
	struct open_call call;

	/* What the dispatcher hands to the sampler. */
	struct heap_amount amount;
	uint64_t block;
	uint64_t process;
	int64_t picked_at;
};

struct probe_hit {
	uint64_t pc;
	uint64_t sp;
	uint64_t arguments[3];
	uint64_t result;
	uint64_t link; /* the link register, where there is one */
	uint64_t heap; /* the process's key in the map of heaps */
	int64_t clock;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1);
	__type(key, uint64_t);
	__type(value, struct probed_thread);
} probed_threads SEC(".maps");

/* The serials of sampled blocks. A key has the block's address in the place of a serial. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct allocation_key);
	__type(value, uint64_t);
} probed_blocks SEC(".maps");

INLINE struct probed_thread *probed_thread_find(void)
{
	uint64_t id = bpf_get_current_pid_tgid();

	return map_get(&probed_threads, &id);
}

INLINE struct probed_thread *probed_thread_add(const struct probed_process *process)
{
	struct probed_thread first = { .cost = thread_cost_first(process) };
	uint64_t id = bpf_get_current_pid_tgid();

	bpf_map_update_elem(&probed_threads, &id, &first, BPF_ANY);
	return probed_thread_find();
}

/* Forgets a block's address. Returns its serial, or 0 if it was not sampled. */
INLINE uint64_t block_take(uint64_t heap, uint64_t block)
{
	struct allocation_key key = { .process = heap, .serial = block };
	const uint64_t *found = map_get(&probed_blocks, &key);
	uint64_t serial = found ? *found : 0;

	return found && !(int)bpf_map_delete_elem(&probed_blocks, &key) ? serial : 0;
}

INLINE bool block_put(uint64_t heap, uint64_t block, uint64_t serial)
{
	struct allocation_key key = { .process = heap, .serial = block };

	return !(int)bpf_map_update_elem(&probed_blocks, &key, &serial, BPF_ANY);
}

INLINE void allocation_end(uint64_t heap, uint64_t serial)
{
	struct allocation_key key = { .process = heap, .serial = serial };
	struct heap_entry *entry = serial ? map_get(&heaps, &key.process) : NULL;

	if (entry && !(int)bpf_map_delete_elem(&live_allocations, &key))
		entry_count_add(entry, -1);
}

INLINE void block_free(uint64_t heap, uint64_t block)
{
	allocation_end(heap, block_take(heap, block));
}

INLINE bool role_resizes(uint32_t role)
{
	return role == PROBE_REALLOC || role == PROBE_REALLOCARRAY;
}

/* A product that overflows does no harm, since that call fails. */
INLINE uint64_t size_asked(uint32_t role, const uint64_t *arguments)
{
	switch (role) {
	case PROBE_MALLOC:
		return arguments[0];
	case PROBE_CALLOC:
		return arguments[0] * arguments[1];
	case PROBE_REALLOCARRAY:
		return arguments[1] * arguments[2];
	case PROBE_POSIX_MEMALIGN:
		return arguments[2];
	default:
		return arguments[1];
	}
}

/* Whether the stack still has the call's return address. */
INLINE bool call_is_on_stack(const struct open_call *call)
{
	for (uint64_t i = 0; i < RETURN_ADDRESS_PLACES; i++)
		if (arch_code_address(target_word(call->sp - 8 * (i + ARCH_HAS_LINK_REGISTER))) ==
		    call->return_address)
			return true;
	return false;
}

/* Whether the open call has led to the entry at @hit, by a call or a tail call. */
INLINE bool call_encloses(struct open_call *call, const struct probe_hit *hit,
			  uint64_t return_address)
{
	if (!call->sp || call->sp - hit->sp > MAX_NESTED_STACK || ++call->nested > MAX_NESTED_CALLS)
		return false;
	if (hit->sp == call->sp)
		return return_address == call->return_address && hit->pc != call->entry;
	return call_is_on_stack(call);
}

INLINE void call_abandon(struct open_call *call, struct probed_process *process, uint64_t heap)
{
	if (!call->sp)
		return;
	ATOMIC_ADD(&process->abandoned, 1);
	allocation_end(heap, call->old_serial);
	call->sp = 0;
}

/* A block that is resized loses its address at once, since another thread may get that address. */
INLINE void call_enter(struct open_call *call, struct probed_process *process,
		       const struct probe_hit *hit, uint32_t role)
{
	uint64_t return_address = ARCH_HAS_LINK_REGISTER ? hit->link : target_word(hit->sp);
	uint64_t old_serial = role_resizes(role) ? block_take(hit->heap, hit->arguments[0]) : 0;
	uint64_t size = size_asked(role, hit->arguments);

	if (call_encloses(call, hit, return_address))
		return allocation_end(hit->heap, old_serial);
	call_abandon(call, process, hit->heap);
	if (!size && role_resizes(role))
		return allocation_end(hit->heap, old_serial);
	ATOMIC_ADD(&process->calls, 1);
	*call = (struct open_call){ .sp = hit->sp,
				    .return_address = return_address,
				    .entry = hit->pc,
				    .size = size,
				    .first_argument = hit->arguments[0],
				    .old_serial = old_serial,
				    .entered_at = hit->clock,
				    .role = role };
}

/* Whether calloc ends in memset(block, 0, size), and does not pass its own arguments on. */
INLINE bool call_ends_in_memset(const struct open_call *call, const struct probe_hit *hit)
{
	return call->role == PROBE_CALLOC && !(uint32_t)hit->arguments[1] &&
	       hit->arguments[0] != call->first_argument && hit->arguments[0] != call->size;
}

/* 0 if the call has failed. */
INLINE uint64_t call_result(const struct open_call *call, const struct probe_hit *hit,
			    uint32_t role)
{
	if (role == PROBE_TAIL_CALL)
		return hit->arguments[0];
	if (call->role == PROBE_POSIX_MEMALIGN)
		return (uint32_t)hit->result ? 0 : target_word(call->first_argument);
	return hit->result;
}

/* A block's chance is its share of the interval, and a larger one stands for itself. */
INLINE struct heap_amount allocation_pick(uint64_t size, uint64_t interval)
{
	uint64_t parts = (uint64_t)later_of(variables.heap_status.held, 0) * TABLE_PARTS /
			 (uint64_t)variables.heap_status.capacity;
	uint64_t random = (uint64_t)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();

	if (parts > UNTHINNED_PARTS)
		interval <<= (parts - UNTHINNED_PARTS) % TABLE_PARTS;
	if (size >= interval)
		return (struct heap_amount){ .bytes = (int64_t)size, .objects = 1 };
	random %= interval;
	if (random >= size)
		return (struct heap_amount){};
	return (struct heap_amount){ .bytes = (int64_t)interval,
				     .objects = (int64_t)((interval + random) / size) };
}

/* Returns whether the thread has an allocation to sample. */
INLINE bool call_return(struct probed_thread *thread, struct probed_process *process,
			const struct probe_hit *hit, uint32_t role)
{
	struct open_call *call = &thread->call;
	uint64_t block;

	if (hit->sp != call->sp || (role == PROBE_TAIL_CALL && !call_ends_in_memset(call, hit)))
		return false;
	call->sp = 0;
	if (!call->nested)
		trap_time_note(&thread->cost, process, hit->clock - call->entered_at);
	block = call_result(call, hit, role);
	if (!block && call->old_serial &&
	    block_put(hit->heap, call->first_argument, call->old_serial))
		return false;
	allocation_end(hit->heap, call->old_serial);
	if (!block)
		return false;
	/* An earlier block at this address may have been freed by a function without a probe. */
	block_free(hit->heap, block);
	thread->amount = allocation_pick(call->size, process->interval);
	thread->block = block;
	thread->picked_at = hit->clock;
	return thread->amount.bytes && amount_is_possible(thread->amount);
}

/* The verifier wants each read of the context at a constant offset. */
INLINE void hit_read(struct probe_hit *hit, const volatile uint64_t *words)
{
	hit->pc = words[PT_PC];
	hit->sp = words[PT_SP];
#ifdef ARCH_X86_64
	hit->arguments[0] = words[PT_DI];
	hit->arguments[1] = words[PT_SI];
	hit->arguments[2] = words[PT_DX];
	hit->result = words[PT_AX];
#else
	hit->arguments[0] = hit->result = words[0];
	hit->arguments[1] = words[1];
	hit->arguments[2] = words[2];
	hit->link = words[ARCH_LR];
#endif
}

/* Takes one hit of a probe, and returns whether the thread has an allocation to sample. */
INLINE bool probe_take(const volatile uint64_t *words)
{
	struct task_struct *task = (void *)bpf_get_current_task();
	struct probe_site_key key = { .pid = (uint32_t)task_id_read(
					      BPF_CORE_READ(task, group_leader)),
				      .address = words[PT_PC] };
	struct probe_site *site = map_get(&probe_sites, &key);
	struct probed_process *process = site ? array_get(&probed, site->process) : NULL;
	struct probed_thread *thread;
	struct probe_hit hit = {};

	if (!process)
		return false;
	if (process->stop) {
		ATOMIC_ADD(&process->hits, 1);
		ATOMIC_ADD(&process->cost, process->trap_time);
		return false;
	}
	thread = probed_thread_find() ?: probed_thread_add(process);
	if (!thread)
		return false;
	site->hits++;
	ATOMIC_ADD(&process->hits, 1);
	cost_charge(&thread->cost, process, thread->cost.trap_time);
	if (!process->is_counting)
		return false;

	hit_read(&hit, words);
	hit.heap = heap_key(task, 0).process;
	hit.clock = thread_clock_read(bpf_ktime_get_ns());
	thread->process = site->process;
	if (hit.sp > thread->call.sp)
		call_abandon(&thread->call, process, hit.heap);
	if (site->role >= PROBE_RETURN)
		return call_return(thread, process, &hit, site->role);
	if (site->role == PROBE_FREE)
		block_free(hit.heap, hit.arguments[0]);
	else
		call_enter(&thread->call, process, &hit, site->role);
	return false;
}

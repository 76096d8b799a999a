/* arm64's struct pt_regs, as words, and what else the sampler asks of the architecture. */
#pragma once

#include "bpf/programs/kernel.bpf.h"

enum {
	PT_SP = 31,
	PT_PC,
	PT_PSTATE,
	PT_ORIG_X0,
	PT_SYSCALLNO,
	PT_WORDS,
};

/* A program's context has only struct user_pt_regs. */
#define PT_CONTEXT_WORDS PT_ORIG_X0
#define PT_MODE PT_PSTATE
#define PT_FIRST_ARGUMENT PT_ORIG_X0
#define PT_SECOND_ARGUMENT 1
#define PT_THIRD_ARGUMENT 2
#define PT_FOURTH_ARGUMENT 3
#define PT_SYSTEM_CALL PT_SYSCALLNO

/* Fires for every inter-processor interrupt, including the self-IPI that runs irq_work. */
#define ARCH_IPI_TRACEPOINT "ipi_entry"

#define PSTATE_LEVEL 0x0f
#define PSTATE_32_BIT 0x10
#define SOFTIRQ_OFFSET 0x100
#define HARDIRQ_AND_NMI_MASK 0xff0000

INLINE bool mode_is_user(uint64_t pstate)
{
	return !(pstate & PSTATE_LEVEL);
}

INLINE bool registers_are_user(const uint64_t *words)
{
	return mode_is_user(words[PT_PSTATE]) && words[PT_PC];
}

INLINE bool registers_are_compat(const uint64_t *words)
{
	return words[PT_PSTATE] & PSTATE_32_BIT;
}

INLINE void registers_load(struct unwind_state *state, const uint64_t *words, bool in_kernel)
{
	for (uint32_t number = 0; number < ARCH_REGISTERS; number++)
		state->registers[number] = words[number];
	state->pc = words[PT_PC];

	/* In a system call, pc is past the instruction, which may be its function's last. */
	if (in_kernel && (int32_t)words[PT_SYSCALLNO] >= 0)
		state->pc--;
}

/*
 * The value at the last context switch. A program sets the register itself, so at first this is
 * stale.
 */
INLINE uint64_t task_thread_pointer(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.uw.tp_value);
}

INLINE bool task_in_softirq(struct bpf_perf_event_data *context, struct task_struct *task)
{
	(void)context;
	return BPF_CORE_READ(task, thread_info.preempt_count) & SOFTIRQ_OFFSET;
}

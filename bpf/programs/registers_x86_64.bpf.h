/* x86-64's struct pt_regs, as words, and what else the sampler asks of the architecture. */
#pragma once

#include "bpf/programs/kernel.bpf.h"

enum {
	PT_R15,
	PT_R14,
	PT_R13,
	PT_R12,
	PT_BP,
	PT_BX,
	PT_R11,
	PT_R10,
	PT_R9,
	PT_R8,
	PT_AX,
	PT_CX,
	PT_DX,
	PT_SI,
	PT_DI,
	PT_ORIG_AX,
	PT_PC,
	PT_CS,
	PT_FLAGS,
	PT_SP,
	PT_SS,
	PT_WORDS,
};

#define PT_CONTEXT_WORDS PT_WORDS
#define PT_MODE PT_CS
#define PT_FIRST_ARGUMENT PT_DI
#define PT_SECOND_ARGUMENT PT_SI
#define PT_THIRD_ARGUMENT PT_DX
#define PT_FOURTH_ARGUMENT PT_R10
#define PT_SYSTEM_CALL PT_ORIG_AX

/* Fires for the self-IPI that runs irq_work. */
#define ARCH_IPI_TRACEPOINT "irq_work_entry"

#define USER32_CS 0x23
#define LARGEST_TASK_STACK 32768

INLINE bool mode_is_user(uint64_t cs)
{
	return (cs & 3) == 3;
}

INLINE bool registers_are_user(const uint64_t *words)
{
	return mode_is_user(words[PT_CS]) && mode_is_user(words[PT_SS]);
}

INLINE bool registers_are_compat(const uint64_t *words)
{
	return (uint16_t)words[PT_CS] == USER32_CS;
}

INLINE void registers_load(struct unwind_state *state, const uint64_t *words, bool in_kernel)
{
	uint64_t *to = state->registers;

	to[0] = words[PT_AX];
	to[1] = words[PT_DX];
	to[2] = words[PT_CX];
	to[3] = words[PT_BX];
	to[4] = words[PT_SI];
	to[5] = words[PT_DI];
	to[6] = words[PT_BP];
	to[7] = words[PT_SP];
	to[8] = words[PT_R8];
	to[9] = words[PT_R9];
	to[10] = words[PT_R10];
	to[11] = words[PT_R11];
	to[12] = words[PT_R12];
	to[13] = words[PT_R13];
	to[14] = words[PT_R14];
	to[15] = words[PT_R15];
	state->pc = words[PT_PC];

	/*
	 * In a system call, ip and cx are past the instruction, which may be its function's last.
	 */
	if (in_kernel && (int64_t)words[PT_ORIG_AX] >= 0 && words[PT_CX] == words[PT_PC])
		state->pc--;
}

INLINE uint64_t task_thread_pointer(struct task_struct *task)
{
	return BPF_CORE_READ(task, thread.fsbase);
}

/* Softirqs run on the interrupt stack, and hard interrupts cannot be sampled. */
INLINE bool task_in_softirq(struct bpf_perf_event_data *context, struct task_struct *task)
{
	uint64_t offset = context->words[PT_SP] - (uint64_t)BPF_CORE_READ(task, stack);

	return offset >= LARGEST_TASK_STACK;
}

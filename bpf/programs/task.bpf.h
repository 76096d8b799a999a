/* Reads a task's ids, user registers and memory. */
#pragma once

#include "bpf/programs/target.bpf.h"

#ifdef ARCH_X86_64
#include "bpf/programs/registers_x86_64.bpf.h"
#else
#include "bpf/programs/registers_arm64.bpf.h"
#endif

#define MAX_PID_NAMESPACE_LEVEL 32
#define USUAL_KERNEL_STACK_SIZE 16384

/* Returns a task's id in the daemon's PID namespace, or 0 if it has none there. */
INLINE int task_id_read(struct task_struct *task)
{
	struct pid *pid;
	uint32_t deepest;

	if (!config.pid_namespace)
		return BPF_CORE_READ(task, pid);

	pid = BPF_CORE_READ(task, thread_pid);
	if (!pid)
		return 0;
	deepest = BPF_CORE_READ(pid, level);
	for (uint32_t level = 1; level <= MAX_PID_NAMESPACE_LEVEL && level <= deepest; level++) {
		struct upid *id = (void *)pid + bpf_core_field_offset(pid->numbers) +
				  (uint64_t)level * bpf_core_type_size(struct upid);

		if (BPF_CORE_READ(id, ns, ns.inum) == config.pid_namespace)
			return BPF_CORE_READ(id, nr);
	}
	return 0;
}

GLOBAL int task_id(uint64_t task)
{
	return task_id_read((void *)task);
}

/* The key of the task's executable. */
INLINE uint64_t task_program_key(struct task_struct *task)
{
	struct inode *inode = BPF_CORE_READ(task, mm, exe_file, f_inode);

	return program_key(config.seed, BPF_CORE_READ(inode, i_ino),
			   BPF_CORE_READ(inode, i_sb, s_dev), BPF_CORE_READ(inode, i_size));
}

/*
 * The registers that the kernel saved on entry, at the top of the task's kernel stack. @typed is
 * the task as a program's context has it, or NULL for the current one.
 */
INLINE const void *task_saved_registers(struct task_struct *task, struct task_struct *typed)
{
	uint64_t size = 0;

	if (kernel_has_task_pt_regs())
		return (const void *)bpf_task_pt_regs(typed ?: bpf_get_current_task_btf());
	if (bpf_core_field_exists(task->stack_vm_area))
		size = (uint64_t)BPF_CORE_READ(task, stack_vm_area, nr_pages) * config.page_size;
	return BPF_CORE_READ(task, stack) + (size ? size : USUAL_KERNEL_STACK_SIZE) -
	       bpf_core_type_size(struct pt_regs);
}

/* Whether the current task runs an interrupt's handler. @here is an address on the stack in use. */
INLINE bool current_is_interrupted(struct task_struct *task, struct task_struct *typed,
				   uint64_t here)
{
#ifdef ARCH_X86_64
	struct pt_regs *saved;

	/* An interrupt of user code stays on the task's stack, where it leaves no system call. */
	if (kernel_has_task_pt_regs()) {
		saved = (void *)bpf_task_pt_regs(typed);
		return address_as_number(saved) - here >= LARGEST_TASK_STACK ||
		       ((int64_t)saved->orig_ax < 0 && !(typed->flags & PF_EXITING));
	}
	saved = (void *)task_saved_registers(task, NULL);
	return (uint64_t)saved - here >= LARGEST_TASK_STACK ||
	       ((int64_t)BPF_CORE_READ(saved, orig_ax) < 0 &&
		!(BPF_CORE_READ(task, flags) & PF_EXITING));
#else
	(void)typed, (void)here;
	return BPF_CORE_READ(task, thread_info.preempt_count) &
	       (HARDIRQ_AND_NMI_MASK | SOFTIRQ_OFFSET);
#endif
}

/* Starts a walk at the user registers, which @context has unless it is NULL. */
INLINE enum stop task_load_registers(struct bpf_perf_event_data *context, struct task_struct *task,
				     struct task_struct *typed, struct scratch *scratch)
{
	struct unwind_state *state = &scratch->walk.state;
	uint64_t *words = scratch->pt_regs;

	if (!context) {
		if (bpf_probe_read_kernel(words, PT_WORDS * sizeof(*words),
					  task_saved_registers(task, typed)) ||
		    !registers_are_user(words))
			return STOP_NO_REGISTERS;
	} else {
		/* The verifier wants each read of the context at a constant offset. */
#pragma unroll
		for (uint32_t i = 0; i < PT_CONTEXT_WORDS; i++)
			((volatile uint64_t *)words)[i] = ((volatile uint64_t *)context->words)[i];
	}
	/* Otherwise clang keeps all the words on the stack, which the deepest calls need. */
	barrier();
	registers_load(state, words, !context);
	unwind_begin(state);
	return registers_are_compat(words) ? STOP_COMPAT : STOP_NONE;
}

/* Whether the current task last entered the kernel where a walk has begun. */
INLINE bool task_is_at(struct task_struct *task, struct scratch *scratch)
{
	uint64_t *words = scratch->pt_regs;

	return !bpf_probe_read_kernel(words, PT_WORDS * sizeof(*words),
				      task_saved_registers(task, NULL)) &&
	       words[PT_SP] == scratch->walk.state.registers[ARCH_SP] &&
	       words[PT_PC] - scratch->walk.state.pc <= 1;
}

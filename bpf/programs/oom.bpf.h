/*
 * Reports the processes that the OOM killer kills.
 *
 * The tracepoint mark_victim alone cannot tell. It also fires for a task that is exiting anyway
 * when memory runs out, and on older kernels it gives only a pid. A real kill sends SIGKILL just
 * before, on the same CPU, and the tracepoint of that signal gives the task.
 */
#pragma once

#include "bpf/programs/capture.bpf.h"
#include "bpf/programs/heap_task.bpf.h"

#define OOM_SIGNAL 9
#define SEND_SIG_PRIV 1

#define CONSTRAINT_NONE 0
#define CONSTRAINT_MEMCG 3
#define SYSRQ_ORDER (-1)

/* Bounds that tell a struct oom_control from other words on a stack. */
#define HIGHEST_ORDER 20
#define GFP_BITS 30
#define TOTAL_PAGES_BITS 40

/* The OOM killer's frames take under 1 KiB. */
#define CONTROL_SEARCH_WORDS 256

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct signal_struct___oom {
	struct mm_struct *oom_mm; /* set once the process is a victim */
};

struct cgroup_subsys_state___oom {
	struct cgroup *cgroup;
};

enum oom_constraint___oom {
	CONSTRAINT_NONE___oom
};

struct oom_control {
	void *zonelist;
	struct cgroup_subsys_state___oom *memcg; /* the first member of a mem_cgroup */
	unsigned int gfp_mask;
	int order;
	unsigned long totalpages;
	struct task_struct *chosen;
	enum oom_constraint___oom constraint;
};

struct percpu_counter___oom {
	int *counters; /* per CPU */
};

struct bpf_array {
	void *pptrs[1]; /* per CPU */
};

#pragma clang attribute pop

/* The last SIGKILL that the kernel itself has sent from a CPU. */
struct kernel_kill {
	uint64_t sender;
	uint64_t target;
	uint64_t address; /* for address_of() */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct kernel_kill);
} kernel_kills SEC(".maps");

/* The verifier forgets that a value was a pointer once it has been in a map. */
INLINE uint64_t address_of(const void *pointer)
{
	volatile struct kernel_kill *kill = array_get(&kernel_kills, 0);

	if (!kill)
		return 0;
	kill->address = (uint64_t)pointer;
	return kill->address;
}

/* With memory.oom.group, the first victim is sent the signal a second time. */
SEC("raw_tp/signal_generate")
int lsprofd_sigkill(struct bpf_raw_tracepoint_args *context)
{
	struct task_struct *target = (void *)context->args[2];
	struct signal_struct___oom *signal;
	struct kernel_kill *kill;

	if ((int)context->args[0] != OOM_SIGNAL || context->args[1] != SEND_SIG_PRIV)
		return 0;
	kill = array_get(&kernel_kills, 0);
	if (!kill)
		return 0;
	signal = (void *)BPF_CORE_READ(target, signal);
	kill->sender = bpf_get_current_task();
	kill->target = bpf_core_field_exists(signal->oom_mm) && BPF_CORE_READ(signal, oom_mm) ?
			       0 :
			       (uint64_t)target;
	return 0;
}

/* The other members of a group that is killed together share the first victim's oom_control. */
GLOBAL int control_fits(uint64_t address, uint64_t victim_signal)
{
	struct oom_control *control = (void *)address;
	struct task_struct *target = BPF_CORE_READ(control, chosen);
	uint32_t constraint = BPF_CORE_READ(control, constraint);
	uint32_t flags = BPF_CORE_READ(control, gfp_mask);
	uint64_t total = BPF_CORE_READ(control, totalpages);
	int order = BPF_CORE_READ(control, order);

	if (!target || ((uint64_t)target != variables.oom_chosen &&
			(uint64_t)BPF_CORE_READ(target, signal) != victim_signal))
		return false;
	if (!flags || flags >> GFP_BITS || order < SYSRQ_ORDER || order > HIGHEST_ORDER || !total ||
	    total >> TOTAL_PAGES_BITS)
		return false;
	if (BPF_CORE_READ(control, memcg))
		return constraint == CONSTRAINT_MEMCG && !BPF_CORE_READ(control, zonelist);
	return constraint < CONSTRAINT_MEMCG && (int64_t)BPF_CORE_READ(control, zonelist) < 0;
}

INLINE void control_read(struct oom_control *control, struct oom_details *details)
{
	struct cgroup *limited = BPF_CORE_READ(control, memcg, cgroup);
	uint32_t constraint = BPF_CORE_READ(control, constraint);

	variables.oom_chosen = (uint64_t)BPF_CORE_READ(control, chosen);
	if (BPF_CORE_READ(control, order) == SYSRQ_ORDER) {
		details->cause = OOM_SYSRQ;
		return;
	}
	details->cause = constraint == CONSTRAINT_MEMCG ? OOM_CGROUP :
			 constraint == CONSTRAINT_NONE	? OOM_HOST :
							  OOM_NODES;
	details->limit_bytes = BPF_CORE_READ(control, totalpages) * config.page_size;
	details->limit_hierarchy = BPF_CORE_READ(limited, root, hierarchy_id);
	details->limit_inode = BPF_CORE_READ(limited, kn, id);
}

/*
 * Only the killer's struct oom_control says whose limit was hit, and no tracepoint passes it on.
 * It is a local variable of a caller, so it lies on this @stack above the tracepoint's arguments.
 */
INLINE void cause_find(uint64_t stack, struct task_struct *victim, struct oom_details *details)
{
	uint64_t signal = (uint64_t)BPF_CORE_READ(victim, signal);
	struct oom_control *control = NULL;

	if (!bpf_core_field_exists(control->constraint))
		return;
	for (uint32_t i = 0; i < CONTROL_SEARCH_WORDS && !control; i++, stack += sizeof(uint64_t))
		if (control_fits(stack, signal))
			control = (void *)stack;
	if (control)
		control_read(control, details);
}

/*
 * Reads @cpu's copy of a per-CPU int. All per-CPU data of a CPU lies at one offset from its
 * pointers, so a per-CPU map shows that offset.
 */
GLOBAL int percpu_int_read(uint64_t pointer, uint32_t cpu)
{
	struct bpf_array *array = (void *)address_of(&kernel_kills);
	uint32_t key = 0;
	int value = 0;
	void *own;

	if (!kernel_counts_pages_per_cpu() || !bpf_core_field_exists(array->pptrs))
		return 0;
	own = bpf_map_lookup_percpu_elem(&kernel_kills, &key, cpu);
	if (own)
		bpf_probe_read_kernel(&value, sizeof(value),
				      (void *)(pointer + address_of(own) -
					       (uint64_t)BPF_CORE_READ(array, pptrs[0])));
	return value;
}

/* The pages that CPUs have yet to add to a counter. On a large host they are many megabytes. */
GLOBAL int pages_unsummed(uint64_t mm_address, uint32_t which)
{
	struct mm_struct___percpu *mm = (void *)mm_address;
	struct percpu_counter___oom *counter = NULL;
	uint64_t pointer;
	int sum = 0;

	if (!kernel_counts_pages_per_cpu() || !bpf_core_field_exists(counter->counters))
		return 0;
	counter = (void *)(mm_address + bpf_core_field_offset(mm->rss_stat) +
			   (uint64_t)which * bpf_core_type_size(struct percpu_counter));
	pointer = (uint64_t)BPF_CORE_READ(counter, counters);
	for (uint32_t cpu = 0; pointer && cpu < config.cpus; cpu++)
		sum += percpu_int_read(pointer, cpu);
	return sum;
}

/* The kernel holds oom_lock, so one slot serves all CPUs. */
INLINE void kill_send(struct task_struct *victim, uint64_t stack)
{
	struct scratch *scratch = array_get(&scratches, config.oom_slot);
	struct oom_details *details;
	int64_t counts[MEMORY_COUNTERS] = {};

	if (!scratch)
		return;
	details = (void *)scratch->frames;
	*details = (struct oom_details){};
	cause_find(stack, victim, details);
	scratch->sample.header.time = bpf_ktime_get_ns();
	if (!sample_begin(scratch, config.oom_slot, victim))
		return;
	task_classify(victim, &scratch->sample);
	task_count_pages(victim, counts);
	for (uint32_t i = 0; i < MEMORY_COUNTERS; i++) {
		int64_t count = counts[i] + pages_unsummed((uint64_t)BPF_CORE_READ(victim, mm), i);

		details->bytes[i] = count > 0 ? count * config.page_size : 0;
	}
	scratch->sample.header.type = RECORD_OOM_KILL;
	scratch->sample.stop = STOP_NO_USER_STACK;
	if (bpf_ringbuf_output(&ring, &scratch->sample, sizeof(scratch->sample) + sizeof(*details),
			       BPF_RB_FORCE_WAKEUP))
		variables.oom_kills_lost++;
}

/* The first argument is the task from Linux 6.9 and in some stable releases, and else its pid. */
SEC("raw_tp/mark_victim")
int lsprofd_victim(struct bpf_raw_tracepoint_args *context)
{
	struct kernel_kill *kill = array_get(&kernel_kills, 0);
	uint64_t marked = context->args[0];
	struct task_struct *victim;

	if (!kill)
		return 0;
	victim = (void *)kill->target;
	kill->target = 0;
	if (!victim || kill->sender != bpf_get_current_task() ||
	    (marked != (uint64_t)victim && marked != (uint64_t)BPF_CORE_READ(victim, pid)))
		return 0;
	kill_send(victim, address_of(context));
	return 0;
}

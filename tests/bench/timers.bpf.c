/* Times the handler of the perf timers of one PID namespace, when it interrupts a task there. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "tests/bench/timers.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct hrtimer {
	void *function;
} __attribute__((preserve_access_index));

struct ns_common {
	unsigned int inum;
} __attribute__((preserve_access_index));

struct pid_namespace {
	struct ns_common ns;
} __attribute__((preserve_access_index));

struct hw_perf_event {
	struct hrtimer hrtimer;
} __attribute__((preserve_access_index));

struct perf_event {
	struct hw_perf_event hw;
	struct pid_namespace *ns;
} __attribute__((preserve_access_index));

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct timer_totals);
} totals SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, uint64_t);
} starts SEC(".maps");

SEC("tp_btf/hrtimer_expire_entry")
int timer_enter(const uint64_t *context)
{
	const struct timer_totals *all = bpf_map_lookup_elem(&totals, &(uint32_t){ 0 });
	uint64_t *start = bpf_map_lookup_elem(&starts, &(uint32_t){ 0 });
	struct hrtimer *timer = (void *)context[0];
	struct perf_event *event =
		(void *)timer - bpf_core_field_offset(struct perf_event, hw.hrtimer);
	struct bpf_pidns_info ids;

	if (all && start && (uint64_t)BPF_CORE_READ(timer, function) == all->handler &&
	    BPF_CORE_READ(event, ns, ns.inum) == all->namespace_inode &&
	    !bpf_get_ns_current_pid_tgid(all->namespace_device, all->namespace_inode, &ids,
					 sizeof(ids)))
		*start = bpf_ktime_get_ns();
	return 0;
}

SEC("raw_tp/hrtimer_expire_exit")
int timer_leave(void)
{
	uint64_t now = bpf_ktime_get_ns(), *start = bpf_map_lookup_elem(&starts, &(uint32_t){ 0 });
	struct timer_totals *all = bpf_map_lookup_elem(&totals, &(uint32_t){ 0 });

	if (!all || !start || !*start)
		return 0;
	__sync_fetch_and_add(&all->calls, 1);
	__sync_fetch_and_add(&all->nanoseconds, now - *start);
	*start = 0;
	return 0;
}

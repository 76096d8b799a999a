/* Times the handler of perf's timers, when it interrupts a task of one PID namespace. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "tests/bench/timers.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct hrtimer {
	void *function;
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
	struct bpf_pidns_info ids;

	if (all && start && (uint64_t)BPF_CORE_READ(timer, function) == all->handler &&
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

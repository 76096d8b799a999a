#include "daemon/kinds/heap/probe_set.h"

#include <bpf/bpf.h>
#include <sched.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/kernel/uprobes.h"

#define RARE_FORKS SECOND

static struct probe_site_key site_key(const struct probe_set *set,
				      const struct allocator *allocator, size_t index)
{
	return (struct probe_site_key){ .pid = set->pid,
					.address =
						allocator->bias + allocator->offsets.items[index] };
}

static int sites_publish(const struct probe_set *set, uint32_t number)
{
	struct probe_site_key key = { .pid = set->pid };
	struct probe_site site = { .process = number };
	int err = bpf_map_update_elem(set->maps->probe_sites, &key, &site, BPF_ANY);

	vector_foreach(allocator, &set->allocators)
		for (size_t i = 0; !err && i < allocator->offsets.count; i++) {
			key = site_key(set, allocator, i);
			site.role = allocator->roles.items[i];
			err = bpf_map_update_elem(set->maps->probe_sites, &key, &site, BPF_ANY);
		}
	return err;
}

static uint64_t cpus_count(uint32_t pid)
{
	cpu_set_t allowed;

	return sched_getaffinity((pid_t)pid, sizeof(allowed), &allowed) ?
		       sampler_possible_cpus() :
		       (uint64_t)CPU_COUNT(&allowed);
}

static int allocator_attach(struct probe_set *set, const struct allocator *allocator)
{
	struct uprobe_target target = { .program = set->has_links ? set->maps->link_program :
								    set->maps->probe_program,
					.file = allocator->file,
					.pid = set->pid };
	const struct u64_vector *offsets = &allocator->offsets;
	size_t step = set->has_links ? offsets->count : 1;

	for (size_t i = 0; i < offsets->count && !set->shared->stop; i += step) {
		int fd = set->has_links ? uprobes_link(target, offsets->items, step) :
					  uprobe_event_open(target, offsets->items[i]);

		if (fd < 0)
			return fd;
		vector_push(&set->handles,
			    (struct probe_handle){
				    .fd = fd, .allocator = allocator, .first = i, .count = step });
	}
	return 0;
}

int probe_set_attach(struct probe_set *set, const struct sampler_maps *maps, uint32_t number,
		     uint64_t interval, uint64_t trap_time)
{
	uint64_t now = clock_now() - maps->clock_offset;
	int err;

	set->maps = maps;
	set->has_links = maps->base.has_uprobe_links;
	set->shared = &maps->probed[number];
	*set->shared = (struct probed_process){ .interval = interval,
						.trap_time = trap_time,
						.cpus = cpus_count(set->pid),
						.attached_at = now,
						.paid_until = (int64_t)now };
	err = sites_publish(set, number);
	vector_foreach(allocator, &set->allocators)
		err = err ?: allocator_attach(set, allocator);
	set->shared->is_counting = !err;
	if (err) {
		probe_set_detach(set);
		set->shared = NULL;
	}
	return err;
}

/*
 * A link's breakpoints stay in a child, and slow it unseen, until a link at those sites is closed.
 * A perf event's leave a child at their first hit, but each takes long to close. So links are
 * renewed while forks are rare. While old and new are attached a hit comes twice, which counts no
 * block twice.
 */
int probe_set_replace_links(struct probe_set *set)
{
	size_t links = set->handles.count;
	uint64_t now = clock_now();
	int err = 0;

	set->shared->has_forked = false;
	set->has_links = !set->forked_at || now - set->forked_at > RARE_FORKS;
	set->forked_at = now;
	vector_foreach(allocator, &set->allocators)
		err = err ?: allocator_attach(set, allocator);
	if (err || set->shared->stop)
		return err;
	for (size_t i = 0; i < links; i++)
		close(set->handles.items[i].fd);
	vector_remove(&set->handles, 0, links);
	return 0;
}

static int handle_compare(const void *a, const void *b)
{
	return COMPARE(((const struct probe_handle *)b)->hits,
		       ((const struct probe_handle *)a)->hits);
}

void probe_set_detach(struct probe_set *set)
{
	vector_foreach(handle, &set->handles)
		for (size_t i = 0; i < handle->count; i++) {
			struct probe_site_key key =
				site_key(set, handle->allocator, handle->first + i);
			struct probe_site site = {};

			bpf_map_lookup_elem(set->maps->probe_sites, &key, &site);
			handle->hits += site.hits;
		}
	vector_sort(&set->handles, handle_compare);
	vector_foreach(handle, &set->handles)
		close(handle->fd);
	vector_free(&set->handles);
}

void probe_set_deinit(struct probe_set *set)
{
	probe_set_detach(set);
	allocators_deinit(&set->allocators);
}

#include "daemon/kernel/programs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/kernel/kernel_types.h"
#include "daemon/kernel/prerequisites.h"
#include "daemon/kernel/uprobes.h"
#include "daemon/kernel/verifier_log.h"
#include "sampler.skel.h"

/* The size of a hash map's entry, with its share of the buckets. */
#define TRACKED_ENTRY_SIZE 136

/* On each CPU, waits are sampled at up to this many times the frequency, within these rates. */
#define WAITS_PER_TICK 20
#define LOWEST_WAIT_RATE 400
#define HIGHEST_WAIT_RATE 2000

/* Threads that are throttled at one time. An LRU map holds some entries back for each CPU. */
#define THROTTLES 1024
#define THROTTLES_PER_CPU 128

/* Threads that call an allocator under probes at one time. */
#define PROBED_THREADS 8192

struct mapped {
	void *memory;
	size_t size;
};

struct programs {
	struct sampler_bpf *skeleton; /* until all are attached */
	struct sampler_config config;
	struct sampler_maps maps;
	VECTOR(struct mapped) mapped;
	VECTOR(int) descriptors;
	VECTOR(struct bpf_program *) hooks;
	VECTOR(struct bpf_link *) links;
};

DEFINE_CLEANUP(struct programs, programs_destroy)

size_t sampler_possible_cpus(void)
{
	int count = libbpf_num_possible_cpus();

	return MAX(count, 1);
}

static void config_complete(struct sampler_config *config, const struct budget *budget)
{
	uint64_t rate = WAITS_PER_TICK * SECOND / config->period;

	config->wait_rate = MIN(MAX(rate, LOWEST_WAIT_RATE), HIGHEST_WAIT_RATE);
	config->cpus = sampler_possible_cpus();
	config->ring_size = budget->ring;
	config->page_size = getpagesize();
	config->pid_namespace = host_pid_namespace();
	config->cgroup_v1 = host_has_cgroup_v1();
}

/* A memory profile's own tables. */
static void memory_maps_size(struct programs *programs, uint32_t tracked)
{
	typeof(programs->skeleton->maps) *all = &programs->skeleton->maps;

	bpf_map__set_max_entries(all->touch_meters, 1 << METER_BITS);
	bpf_map__set_max_entries(all->page_filter, 1 << PAGE_FILTER_BITS);
	bpf_map__set_max_entries(all->touched_pages, tracked);
	bpf_map__set_max_entries(all->spaces, tracked / PAGES_PER_SPACE);
	bpf_map__set_max_entries(all->space_keys, tracked / PAGES_PER_SPACE);
	bpf_map__set_max_entries(all->released, tracked / PAGES_PER_RANGE);
}

static void probe_maps_size(struct programs *programs, uint32_t tracked)
{
	typeof(programs->skeleton->maps) *all = &programs->skeleton->maps;
	const struct sampler_config *config = &programs->config;

	bpf_map__set_max_entries(all->probe_alarms, config->page_size);
	if (!config->is_probed)
		return;
	bpf_map__set_max_entries(all->probe_sites, MAX_PROBED_PROCESSES * (MAX_PROBE_SITES + 1));
	bpf_map__set_max_entries(all->probe_slots, config->cpus + 1);
	bpf_map__set_max_entries(all->probed_threads,
				 PROBED_THREADS + THROTTLES_PER_CPU * config->cpus);
	bpf_map__set_max_entries(all->probed_blocks, tracked);
}

static void maps_size(struct programs *programs, const struct budget *budget)
{
	const struct sampler_config *config = &programs->config;
	struct sampler_bpf *skeleton = programs->skeleton;
	struct sampler_maps *maps = &programs->maps;
	uint32_t tracked = budget->tracked / TRACKED_ENTRY_SIZE;

	if (config->is_memory)
		memory_maps_size(programs, tracked);
	probe_maps_size(programs, tracked);
	maps->slots = config->is_wall || config->is_memory || config->is_probed ?
			      2UL * config->cpus + 1 :
			      config->cpus;
	skeleton->rodata_config->config.oom_slot = maps->slots;
	bpf_map__set_max_entries(skeleton->maps.scratches, maps->slots + 1);
	maps->base.slots = maps->slots;
	bpf_map__set_max_entries(skeleton->maps.counters, maps->slots);
	bpf_map__set_max_entries(skeleton->maps.chosen,
				 config->by_process || config->by_thread ? CHOSEN_BLOCKS : 1);
	bpf_map__set_max_entries(skeleton->maps.verdicts, MAX_CGROUP_SETS);
	bpf_map__set_max_entries(skeleton->maps.ring, config->ring_size);
	bpf_map__set_max_entries(skeleton->maps.throttles,
				 config->is_heap || config->is_memory ?
					 1 :
					 THROTTLES + THROTTLES_PER_CPU * config->cpus);
	bpf_map__set_max_entries(skeleton->maps.ipis, config->is_wall ? config->cpus : 1);
	bpf_map__set_max_entries(skeleton->maps.clocks, config->is_wall ? tracked : 1);
	bpf_map__set_max_entries(skeleton->maps.clock_slots,
				 config->is_wall ? 1 << CLOCK_SLOT_BITS : 1);
	bpf_map__set_max_entries(skeleton->maps.live_allocations, config->is_heap ? tracked : 1);
	bpf_map__set_max_entries(skeleton->maps.heaps,
				 config->is_heap ? tracked / ALLOCATIONS_PER_HEAP : 1);
}

static struct bpf_program *timer_program(const struct programs *programs)
{
	typeof(programs->skeleton->progs) *all = &programs->skeleton->progs;

	return programs->config.is_heap || programs->config.is_memory ? all->lsprofd_tick :
									all->lsprofd_timer;
}

/*
 * Hooks are attached in this order, so that no wait or allocation is seen to begin and not to end.
 */
static void programs_choose(struct programs *programs)
{
	const struct sampler_config *config = &programs->config;
	typeof(programs->skeleton->progs) *all = &programs->skeleton->progs;
	struct bpf_program *const wall[] = { all->lsprofd_ipi, all->lsprofd_wakeup,
					     all->lsprofd_switch, all->lsprofd_birth,
					     all->lsprofd_sleepers };
	struct bpf_program *const heap[] = { all->lsprofd_exit, all->lsprofd_exec,
					     all->lsprofd_free, all->lsprofd_notice };
	struct bpf_program *const memory[] = { all->lsprofd_moved,   all->lsprofd_move,
					       all->lsprofd_compact, all->lsprofd_release,
					       all->lsprofd_rss,     all->lsprofd_share,
					       all->lsprofd_alloc,   all->lsprofd_spaces };

	for (size_t i = 0; config->is_memory && i < ARRAY_SIZE(memory); i++)
		vector_push(&programs->hooks, memory[i]);
	for (size_t i = 0; config->is_wall && i < ARRAY_SIZE(wall); i++)
		vector_push(&programs->hooks, wall[i]);
	for (size_t i = 0; config->is_heap && i < ARRAY_SIZE(heap); i++)
		vector_push(&programs->hooks, heap[i]);
	if (config->lists_threads)
		vector_push(&programs->hooks, all->lsprofd_threads);
	samplers_choose(&programs->maps.base, programs->skeleton->obj);
	probe_programs_choose(&programs->maps.base, all->lsprofd_probe, all->lsprofd_link);
	vector_foreach(hook, &programs->hooks)
		bpf_program__set_autoload(*hook, true);
	bpf_program__set_autoload(all->lsprofd_sigkill, true);
	bpf_program__set_autoload(all->lsprofd_victim, true);
	bpf_program__set_autoload(timer_program(programs), true);
	bpf_program__set_autoload(all->lsprofd_pages, config->is_memory);
	bpf_program__set_autoload(all->lsprofd_fault, config->is_memory);
	bpf_program__set_autoload(all->lsprofd_fork, config->by_process || config->by_thread);
}

static void *map_share(struct programs *programs, const struct bpf_map *map)
{
	size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (memory == MAP_FAILED)
		return NULL;
	vector_push(&programs->mapped, (struct mapped){ memory, size });
	return memory;
}

/* libbpf reads the kernel's types from their file at each load. */
static int programs_open(struct programs *programs)
{
	struct sampler_base *base = &programs->maps.base;
	struct bpf_object_open_opts options = sampler_base_options(base);
	int types = memfd_create("btf", MFD_CLOEXEC);

	if (types < 0)
		return -errno;
	vector_push(&programs->descriptors, types);
	snprintf(base->types_path, sizeof(base->types_path), "/proc/self/fd/%d", types);
	programs->skeleton = sampler_bpf__open_opts(&options);
	if (!programs->skeleton)
		return -errno;
	return kernel_types_write(bpf_object__btf(programs->skeleton->obj), types);
}

/* Which of the host's maps takes the place of @map, or HOST_MAPS if @map is the sampler's own. */
static enum host_map host_map_of(const struct programs *programs, const struct bpf_map *map)
{
	typeof(programs->skeleton->maps) *all = &programs->skeleton->maps;
	const struct bpf_map *const shared[HOST_MAPS] = {
		[MAP_PAGES] = all->pages,	[MAP_SLABS] = all->slabs,
		[MAP_RULES] = all->rules,	[MAP_RUNTIMES] = all->runtimes,
		[MAP_DEFINED] = all->defined,	[MAP_PROCESSES] = all->processes,
		[MAP_PROGRAMS] = all->programs,
	};
	enum host_map found = 0;

	while (found < HOST_MAPS && shared[found] != map)
		found++;
	return found;
}

static int programs_load(struct programs *programs, const struct host_maps *host)
{
	struct bpf_map *map;
	int err = 0;

	bpf_object__for_each_map(map, programs->skeleton->obj)
		if (!err && host_map_of(programs, map) < HOST_MAPS)
			err = bpf_map__reuse_fd(map, host->fds[host_map_of(programs, map)]);
	return err ?: sampler_bpf__load(programs->skeleton);
}

/* Returns a copy of @fd, which outlasts the skeleton. */
static int descriptor_keep(struct programs *programs, int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return -errno;
	vector_push(&programs->descriptors, copy);
	return copy;
}

/* Descriptors that the daemon does not use are kept too, so that tools can tell whose they are. */
static int descriptors_keep(struct programs *programs, const struct host_maps *host)
{
	typeof(programs->skeleton->maps) *all = &programs->skeleton->maps;
	struct sampler_maps *maps = &programs->maps;
	const struct {
		const struct bpf_map *map;
		int *fd;
	} used[] = { { all->ring, &maps->ring },
		     { all->verdicts, &maps->verdicts },
		     { all->touched_pages, &maps->touched_pages },
		     { all->spaces, &maps->spaces },
		     { all->space_keys, &maps->space_keys },
		     { all->released, &maps->released },
		     { all->probe_sites, &maps->probe_sites },
		     { all->probe_alarms, &maps->probe_alarms },
		     { all->ipis, &maps->ipis },
		     { all->clocks, &maps->clocks },
		     { all->clock_slots, &maps->clock_slots },
		     { all->live_allocations, &maps->live_allocations },
		     { all->heaps, &maps->heaps } };
	struct bpf_program *program;
	struct bpf_map *map;
	int fd;

	bpf_object__for_each_map(map, programs->skeleton->obj) {
		enum host_map shared = host_map_of(programs, map);

		fd = shared < HOST_MAPS ? host->fds[shared] :
					  descriptor_keep(programs, bpf_map__fd(map));
		if (fd < 0)
			return fd;
		vector_push(&maps->base.maps,
			    (struct named_map){ .name = xstrdup(bpf_map__name(map)), .fd = fd });
		for (size_t i = 0; i < ARRAY_SIZE(used); i++)
			if (used[i].map == map)
				*used[i].fd = fd;
	}
	bpf_object__for_each_program(program, programs->skeleton->obj) {
		fd = bpf_program__autoload(program) ?
			     descriptor_keep(programs, bpf_program__fd(program)) :
			     0;
		if (fd < 0)
			return fd;
		if (program == timer_program(programs))
			maps->timer_program = fd;
		if (program == programs->skeleton->progs.lsprofd_fault)
			maps->fault_program = fd;
		if (program == programs->skeleton->progs.lsprofd_pages)
			maps->query_program = fd;
		if (program == programs->skeleton->progs.lsprofd_probe)
			maps->probe_program = fd;
		if (program == programs->skeleton->progs.lsprofd_link)
			maps->link_program = fd;
	}
	return 0;
}

static int maps_connect(struct programs *programs, const struct host_maps *host)
{
	struct sampler_bpf *skeleton = programs->skeleton;
	struct sampler_maps *maps = &programs->maps;

	maps->variables = map_share(programs, skeleton->maps.bss);
	maps->chosen = map_share(programs, skeleton->maps.chosen);
	maps->counters = map_share(programs, skeleton->maps.counters);
	maps->page_queries = map_share(programs, skeleton->maps.page_queries);
	maps->probed = map_share(programs, skeleton->maps.probed);
	if (!maps->variables || !maps->chosen || !maps->counters || !maps->page_queries ||
	    !maps->probed)
		return -errno;
	maps->variables->heap_status.capacity =
		bpf_map__max_entries(skeleton->maps.live_allocations);
	maps->variables->memory_status.capacity =
		bpf_map__max_entries(skeleton->maps.touched_pages);
	return descriptors_keep(programs, host) ?:
		       samplers_install(&maps->base, skeleton->obj, RUNTIME_NONE);
}

/* A kernel may be built without migration, or be older than one of its tracepoints. */
static bool hook_is_optional(const struct programs *programs, const struct bpf_program *program)
{
	typeof(programs->skeleton->progs) *all = &programs->skeleton->progs;

	return program == all->lsprofd_move || program == all->lsprofd_compact ||
	       program == all->lsprofd_moved;
}

static int hook_attach(struct programs *programs, const struct bpf_program *program)
{
	struct bpf_link *link = bpf_program__attach(program);

	if (!link)
		return errno == ENOENT && hook_is_optional(programs, program) ? 0 : -errno;
	vector_push(&programs->links, link);
	if (program == programs->skeleton->progs.lsprofd_spaces)
		programs->maps.space_list = bpf_link__fd(link);
	if (program == programs->skeleton->progs.lsprofd_sleepers)
		programs->maps.sleepers = bpf_link__fd(link);
	if (program == programs->skeleton->progs.lsprofd_threads)
		programs->maps.threads = bpf_link__fd(link);
	return 0;
}

int programs_create(struct sampler_config config, const struct budget *budget,
		    const struct host_maps *host, struct programs **ret)
{
	_cleanup_(programs_destroyp) struct programs *programs = NEW(struct programs);
	struct sampler_bpf *skeleton;
	int err;

	verifier_log_watch();
	err = programs_open(programs);
	if (err)
		return err;
	skeleton = programs->skeleton;
	config_complete(&config, budget);
	config.seed = host->seed;
	programs->maps.sampler = config.sampler;
	programs->maps.clock_offset = host->clock_offset;
	programs->maps.base.is_memory = config.is_memory;
	programs->maps.base.is_wall = config.is_wall;
	programs->maps.base.is_heap = config.is_heap;
	programs->maps.base.is_probed = config.is_probed;
	programs->maps.base.has_uprobe_links = config.is_probed && uprobes_have_links();
	skeleton->rodata_config->config = programs->config = config;
	maps_size(programs, budget);
	programs_choose(programs);
	err = programs_load(programs, host) ?: maps_connect(programs, host);
	if (!err && bpf_program__autoload(skeleton->progs.lsprofd_fork))
		err = hook_attach(programs, skeleton->progs.lsprofd_fork);
	if (!err)
		*ret = TAKE_PTR(programs);
	return err;
}

void programs_destroy(struct programs *programs)
{
	if (!programs)
		return;
	vector_foreach(link, &programs->links)
		bpf_link__destroy(*link);
	vector_foreach(mapped, &programs->mapped)
		munmap(mapped->memory, mapped->size);
	vector_foreach(fd, &programs->descriptors)
		close(*fd);
	vector_foreach(map, &programs->maps.base.maps)
		free(map->name);
	vector_free(&programs->maps.base.maps);
	vector_free(&programs->descriptors);
	vector_free(&programs->links);
	vector_free(&programs->hooks);
	vector_free(&programs->mapped);
	sampler_bpf__destroy(programs->skeleton);
	free(programs);
}

const struct sampler_maps *programs_maps(const struct programs *programs)
{
	return &programs->maps;
}

int programs_attach(struct programs *programs)
{
	int err = 0;

	programs->maps.oom_error =
		hook_attach(programs, programs->skeleton->progs.lsprofd_victim) ?:
			hook_attach(programs, programs->skeleton->progs.lsprofd_sigkill);
	vector_foreach(hook, &programs->hooks)
		err = err ?: hook_attach(programs, *hook);
	/* This frees libbpf's copy of the instructions and their types, over 1 MiB. */
	sampler_bpf__destroy(TAKE_PTR(programs->skeleton));
	return err;
}

/* Older kernels leave a ring's pages out of what they report. */
uint64_t programs_measure(const struct programs *programs)
{
	struct bpf_map *map;
	uint64_t sum = 0;

	bpf_object__for_each_map(map, programs->skeleton->obj) {
		if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
			sum += bpf_map__max_entries(map);
		else if (host_map_of(programs, map) == HOST_MAPS)
			sum += map_memory(bpf_map__fd(map));
	}
	return sum;
}

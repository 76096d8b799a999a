#include "daemon/sampling/sampler.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/sampling/host.h"
#include "daemon/sampling/perf_event.h"
#include "sampler.skel.h"

/* A record's time is taken a little before the record can be read. */
#define ORDER_MARGIN (2 * MILLISECOND)

struct cpu {
	struct perf_event event;
	uint64_t ticks;
	uint64_t ticked_at;
};

struct mapped {
	void *memory;
	size_t size;
};

struct sampler {
	struct sampler_bpf *skeleton;
	struct bpf_link *fork_link;
	struct shared_maps maps;
	const volatile struct cpu_counters *counters;
	VECTOR(struct mapped) mapped;
	struct ring *ring;
	struct perf_settings perf;
	int epoll;
	VECTOR(struct cpu) cpus;
	struct sampler_health health;
};

DEFINE_CLEANUP(struct sampler, sampler_destroy)

size_t sampler_possible_cpus(void)
{
	int count = libbpf_num_possible_cpus();

	return MAX(count, 1);
}

static int programs_load(struct sampler *sampler, const struct sampler_settings *settings)
{
	struct sampler_config config = settings->config;
	bool by_id = config.by_process || config.by_thread;
	struct sampler_bpf *skeleton;

	if (!getenv("LSPROFD_DEBUG"))
		libbpf_set_print(NULL);
	skeleton = sampler->skeleton = sampler_bpf__open();
	if (!skeleton)
		return -errno;
	config.ring_size = settings->budget->ring;
	config.seed = hash_jitter(UINT64_MAX);
	config.page_size = getpagesize();
	config.pid_namespace = host_pid_namespace();
	config.cgroup_v1 = host_has_cgroup_v1();
	skeleton->rodata->config = config;

	sampler->maps.page_count = settings->budget->tables / TABLE_PAGE_SIZE;
	sampler->maps.max_processes = sampler->maps.page_count / 8;
	bpf_map__set_max_entries(skeleton->maps.scratches, sampler_possible_cpus());
	bpf_map__set_max_entries(skeleton->maps.runtime_walks, sampler_possible_cpus());
	bpf_map__set_max_entries(skeleton->maps.counters, sampler_possible_cpus());
	bpf_map__set_max_entries(skeleton->maps.pages, sampler->maps.page_count);
	bpf_map__set_max_entries(skeleton->maps.chosen, by_id ? CHOSEN_BLOCKS : 1);
	bpf_map__set_max_entries(skeleton->maps.processes, sampler->maps.max_processes);
	bpf_map__set_max_entries(skeleton->maps.verdicts, MAX_CGROUP_SETS);
	bpf_map__set_max_entries(skeleton->maps.ring, config.ring_size);
	bpf_program__set_autoload(skeleton->progs.lsprofd_fork, by_id);
	return sampler_bpf__load(skeleton);
}

static void *map_share(struct sampler *sampler, const struct bpf_map *map)
{
	size_t size = (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	if (memory == MAP_FAILED)
		return NULL;
	vector_push(&sampler->mapped, (struct mapped){ memory, size });
	return memory;
}

/* Edge-triggered, since the kernel side decides when a wake-up is worth its cost. */
static int watch(const struct sampler *sampler, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(sampler->epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static int maps_connect(struct sampler *sampler, const struct sampler_settings *settings)
{
	struct sampler_bpf *skeleton = sampler->skeleton;
	struct shared_maps *maps = &sampler->maps;
	int ring = bpf_map__fd(skeleton->maps.ring);

	maps->processes = bpf_map__fd(skeleton->maps.processes);
	maps->verdicts = bpf_map__fd(skeleton->maps.verdicts);
	maps->programs = bpf_map__fd(skeleton->maps.programs);
	maps->runtimes = map_share(sampler, skeleton->maps.runtimes);
	maps->defined = map_share(sampler, skeleton->maps.defined);
	maps->pages = map_share(sampler, skeleton->maps.pages);
	maps->rules = map_share(sampler, skeleton->maps.rules);
	maps->chosen = map_share(sampler, skeleton->maps.chosen);
	sampler->counters = map_share(sampler, skeleton->maps.counters);
	if (!maps->pages || !maps->rules || !maps->chosen || !maps->runtimes || !maps->defined ||
	    !sampler->counters)
		return -errno;
	if (bpf_program__autoload(skeleton->progs.lsprofd_fork)) {
		sampler->fork_link = bpf_program__attach(skeleton->progs.lsprofd_fork);
		if (!sampler->fork_link)
			return -errno;
	}
	return ring_create(ring, settings->budget->ring, sampler_possible_cpus(), sampler->perf.clock_offset, settings->piece_taker, &sampler->ring) ?:
		       watch(sampler, ring);
}

/* Older kernels leave a ring's pages out of what they report. */
static uint64_t maps_measure(const struct bpf_object *object, size_t ring_size)
{
	_cleanup_(vector_freep) struct buffer text = {};
	struct bpf_map *map;
	uint64_t sum = 0;

	bpf_object__for_each_map(map, object)
	{
		_cleanup_(freep) char *path = xasprintf("/proc/self/fdinfo/%d", bpf_map__fd(map));

		if (bpf_map__type(map) == BPF_MAP_TYPE_RINGBUF)
			sum += ring_size;
		else if (io_read_file(path, 4 * KIB, &text) == 0)
			sum += text_number_after(buffer_string(&text), "\nmemlock:");
	}
	return sum;
}

static int cpu_open(struct sampler *sampler, struct cpu *cpu)
{
	return perf_event_open(&cpu->event, (int)(cpu - sampler->cpus.items), &sampler->perf) ?:
		       watch(sampler, cpu->event.fd);
}

int sampler_create(const struct sampler_settings *settings, struct sampler **ret, const char **step)
{
	_cleanup_(sampler_destroyp) struct sampler *sampler = NEW(struct sampler);
	int err;

	sampler->epoll = settings->epoll;
	sampler->perf = (struct perf_settings){ .period = settings->period,
						.buffer_size = settings->budget->perf_buffer,
						.clock_offset = host_clock_offset(),
						.keeper = settings->keeper };
	*step = "load the BPF programs";
	err = programs_load(sampler, settings) ?: maps_connect(sampler, settings);
	if (err)
		return err;

	sampler->health.map_bytes = maps_measure(sampler->skeleton->obj, settings->budget->ring);
	*step = "open perf events";
	sampler->perf.program = bpf_program__fd(sampler->skeleton->progs.lsprofd_sample);
	while (sampler->cpus.count < sampler_possible_cpus()) {
		vector_push(&sampler->cpus, (struct cpu){ .event.fd = -1 });
		err = cpu_open(sampler, vector_last(&sampler->cpus));
		if (err && err != -ENODEV)
			return err;
	}
	*ret = TAKE_PTR(sampler);
	return 0;
}

void sampler_destroy(struct sampler *sampler)
{
	if (!sampler)
		return;
	vector_foreach(cpu, &sampler->cpus)
		perf_event_close(&cpu->event);
	vector_free(&sampler->cpus);
	ring_destroy(sampler->ring);
	vector_foreach(mapped, &sampler->mapped)
		munmap(mapped->memory, mapped->size);
	vector_free(&sampler->mapped);
	bpf_link__destroy(sampler->fork_link);
	sampler_bpf__destroy(sampler->skeleton);
	free(sampler);
}

const struct shared_maps *sampler_maps(const struct sampler *sampler)
{
	return &sampler->maps;
}

void sampler_start(struct sampler *sampler)
{
	vector_foreach(cpu, &sampler->cpus) {
		perf_event_enable(&cpu->event);
		cpu->ticked_at = sampler->health.ticked_at = clock_now();
	}
}

/* The ring goes first, so the records that led to any sample in it are there to be read. */
uint64_t sampler_drain(struct sampler *sampler, struct timeline *timeline)
{
	uint64_t start = clock_now(), reached = ring_drain(sampler->ring, timeline);

	vector_foreach(cpu, &sampler->cpus)
		perf_event_drain(&cpu->event, &sampler->perf, timeline);
	return MIN(start, reached) - ORDER_MARGIN;
}

/* The kernel stops a CPU's events for good when it goes offline, and tells nobody. */
void sampler_tend(struct sampler *sampler, struct timeline *timeline)
{
	sampler->health.error = 0;
	vector_foreach(cpu, &sampler->cpus) {
		uint64_t now = clock_now(),
			 ticks = sampler->counters[cpu - sampler->cpus.items].ticks;
		int err;

		if (ticks != cpu->ticks) {
			cpu->ticks = ticks;
			cpu->ticked_at = sampler->health.ticked_at = now;
		}
		if (now - cpu->ticked_at < SECOND / 2 + 2 * sampler->perf.period)
			continue;
		perf_event_drain(&cpu->event, &sampler->perf, timeline);
		perf_event_close(&cpu->event);
		err = cpu_open(sampler, cpu);
		if (err && err != -ENODEV)
			sampler->health.error = err;
		if (err)
			continue;
		perf_event_enable(&cpu->event);
		cpu->ticked_at = clock_now();
		timeline_add(timeline, EVENT_GAP, cpu->ticked_at, NULL, 0);
	}
}

uint64_t sampler_count(const struct sampler *sampler, struct counters *counters)
{
	struct cpu_counters sum = {};

	for (size_t cpu = 0; cpu < sampler->cpus.count; cpu++) {
		sum.samples += sampler->counters[cpu].samples;
		sum.lost += sampler->counters[cpu].lost;
		sum.time += sampler->counters[cpu].time;
		sum.frames += sampler->counters[cpu].frames;
		sum.misses += sampler->counters[cpu].misses;
	}
	counters->kernel_samples = sum.samples;
	counters->kernel_nanoseconds = sum.time;
	counters->kernel_frames = sum.frames;
	counters->kernel_cache_misses = sum.misses;
	return sum.lost;
}

struct sampler_health sampler_health(const struct sampler *sampler)
{
	struct sampler_health health = sampler->health;

	vector_foreach(cpu, &sampler->cpus) {
		health.cpus += cpu->event.fd >= 0;
		health.buffer_bytes += cpu->event.fd >= 0 ? cpu->event.size : 0;
	}
	return health;
}

#include "daemon/kernel/sampler.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/timerfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/kernel/detune.h"
#include "daemon/kernel/timer_keeper.h"

/* A record's time is taken a little before the record can be read. */
#define ORDER_MARGIN (2 * MILLISECOND)

#define LONGEST_STRIDE SECOND

#define IPI_BUFFER_SIZE (2UL * getpagesize())

struct cpu {
	int timer; /* -1 while the CPU is offline */
	int ipi;   /* or -1 */
	void *ipi_buffer;
	int faults[2]; /* minor and major ones, or -1 */
	uint64_t ticks;
	uint64_t ticked_at;
	uint64_t tunings;
};

struct sampler {
	struct programs *programs;
	const struct sampler_maps *maps;
	struct ring *ring;
	uint64_t period;
	bool needs_ipis;
	int keeper;
	int retune_timer; /* wakes the loop at @retune_at */
	uint64_t retune_at;
	VECTOR(struct cpu) cpus;
	struct sampler_health health;
};

DEFINE_CLEANUP(struct sampler, sampler_destroy)

static int32_t cpu_number(const struct sampler *sampler, const struct cpu *cpu)
{
	return (int32_t)(cpu - sampler->cpus.items);
}

/* A buffer that is mapped read-only is overwritten, so it never fills. */
static int ipi_open(const struct sampler *sampler, struct cpu *cpu)
{
	struct perf_request request = { .role = PERF_IPI, .cpu = cpu_number(sampler, cpu) };
	_cleanup_(closep) int fd = timer_keeper_open(sampler->keeper, &request);

	if (fd < 0)
		return fd;
	if (bpf_map_update_elem(sampler->maps->ipis, &request.cpu, &fd, BPF_ANY))
		return -errno;
	cpu->ipi_buffer = mmap(NULL, IPI_BUFFER_SIZE, PROT_READ, MAP_SHARED, fd, 0);
	if (cpu->ipi_buffer == MAP_FAILED)
		return -errno;
	cpu->ipi = take_fd(&fd);
	return 0;
}

static int faults_open(const struct sampler *sampler, struct cpu *cpu)
{
	for (size_t i = 0; sampler->maps->fault_program && i < ARRAY_SIZE(cpu->faults); i++) {
		struct perf_request request = { .role = i ? PERF_MAJOR_FAULTS : PERF_MINOR_FAULTS,
						.cpu = cpu_number(sampler, cpu) };
		int fd = timer_keeper_open(sampler->keeper, &request);

		if (fd < 0)
			return fd;
		cpu->faults[i] = fd;
		if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, sampler->maps->fault_program))
			return -errno;
	}
	return 0;
}

static int cpu_open(const struct sampler *sampler, struct cpu *cpu)
{
	struct perf_request request = { .role = PERF_TIMER,
					.cpu = cpu_number(sampler, cpu),
					.period = sampler->period };
	_cleanup_(closep) int timer = timer_keeper_open(sampler->keeper, &request);
	int err;

	if (timer < 0)
		return timer;
	if (ioctl(timer, PERF_EVENT_IOC_SET_BPF, sampler->maps->timer_program))
		return -errno;
	err = sampler->needs_ipis ? ipi_open(sampler, cpu) : faults_open(sampler, cpu);
	if (!err)
		cpu->timer = take_fd(&timer);
	return err;
}

static void cpu_close(struct cpu *cpu)
{
	if (cpu->ipi >= 0)
		munmap(cpu->ipi_buffer, IPI_BUFFER_SIZE);
	closep(&cpu->ipi);
	for (size_t i = 0; i < ARRAY_SIZE(cpu->faults); i++)
		closep(&cpu->faults[i]);
	closep(&cpu->timer);
}

/* This starts the timer anew, even if the kernel has throttled it. */
static void cpu_retune(struct sampler *sampler, struct cpu *cpu)
{
	size_t number = cpu_number(sampler, cpu);
	struct tuning tuning = detune(sampler->period, number + cpu->tunings++);

	sampler->maps->counters[number].surplus = tuning.surplus;
	if (cpu->timer >= 0)
		ioctl(cpu->timer, PERF_EVENT_IOC_PERIOD, &tuning.period);
}

static void cpu_start(struct sampler *sampler, struct cpu *cpu)
{
	cpu_retune(sampler, cpu);
	if (cpu->timer >= 0)
		ioctl(cpu->timer, PERF_EVENT_IOC_ENABLE, 0);
	for (size_t i = 0; i < ARRAY_SIZE(cpu->faults); i++)
		if (cpu->faults[i] >= 0)
			ioctl(cpu->faults[i], PERF_EVENT_IOC_ENABLE, 0);
	cpu->ticked_at = clock_now();
}

/*
 * A timer loses a period when it is retuned. If that happened at the main loop's own wake-ups, a
 * second apart, the same part of a periodic job would be missed each time.
 */
static void retune_schedule(struct sampler *sampler)
{
	struct itimerspec when = {};

	sampler->retune_at = clock_now() + detune_duration();
	when.it_value = clock_to_timespec(sampler->retune_at);
	timerfd_settime(sampler->retune_timer, TFD_TIMER_ABSTIME, &when, NULL);
}

int sampler_create(const struct sampler_settings *settings, struct sampler **ret, const char **step)
{
	_cleanup_(sampler_destroyp) struct sampler *sampler = NEW(struct sampler);
	const struct sampler_maps *maps;
	int err;

	sampler->period = settings->config.period;
	sampler->needs_ipis = settings->config.is_wall;
	sampler->keeper = settings->keeper;
	sampler->retune_at = NEVER;
	*step = "make a timer";
	sampler->retune_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	err = sampler->retune_timer < 0 ? -errno :
					  io_watch_edges(settings->epoll, sampler->retune_timer);
	if (err)
		return err;
	*step = "load the BPF programs";
	err = programs_create(settings->config, settings->budget, settings->host,
			      &sampler->programs);
	if (err)
		return err;
	maps = sampler->maps = programs_maps(sampler->programs);
	/* Edge-triggered, since the BPF programs decide when a wake-up is worth its cost. */
	err = ring_create(maps, settings->budget->ring, settings->piece_taker, &sampler->ring) ?:
		      io_watch_edges(settings->epoll, maps->ring);
	if (err)
		return err;

	sampler->health.map_bytes = programs_measure(sampler->programs);
	*step = "open perf events";
	while (sampler->cpus.count < sampler_possible_cpus()) {
		vector_push(&sampler->cpus,
			    (struct cpu){ .timer = -1, .ipi = -1, .faults = { -1, -1 } });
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
		cpu_close(cpu);
	vector_free(&sampler->cpus);
	closep(&sampler->retune_timer);
	ring_destroy(sampler->ring);
	programs_destroy(sampler->programs);
	free(sampler);
}

const struct sampler_maps *sampler_maps(const struct sampler *sampler)
{
	return sampler->maps;
}

void sampler_note_runtime(struct sampler *sampler, uint64_t map_bytes)
{
	sampler->maps->variables->has_runtimes = true;
	sampler->health.map_bytes += map_bytes;
}

int sampler_start(struct sampler *sampler)
{
	vector_foreach(cpu, &sampler->cpus)
		cpu_start(sampler, cpu);
	sampler->health.ticked_at = clock_now();
	retune_schedule(sampler);
	return programs_attach(sampler->programs);
}

double sampler_lower_rate(struct sampler *sampler, double pressure)
{
	uint32_t most = 0, thinning = 0;

	while (most < MAX_THINNING && sampler->period << (most + 1) <= LONGEST_STRIDE)
		most++;
	while (thinning < pressure * most)
		thinning++;
	/* Every CPU reads this cache line. */
	if (sampler->maps->variables->thinning != thinning)
		sampler->maps->variables->thinning = thinning;
	return 1.0 / (1U << thinning);
}

uint64_t sampler_drain(struct sampler *sampler, struct timeline *timeline)
{
	uint64_t start = clock_now(), reached = ring_drain(sampler->ring, timeline);

	if (start >= sampler->retune_at) {
		vector_foreach(cpu, &sampler->cpus)
			cpu_retune(sampler, cpu);
		retune_schedule(sampler);
	}
	return MIN(start, reached) - ORDER_MARGIN;
}

/*
 * The kernel stops a CPU's events for good when it goes offline, and tells nobody. It also
 * throttles the timer of a CPU that is long idle, until the scheduler's next tick; that loses no
 * record.
 */
void sampler_periodic(struct sampler *sampler, struct records *records, struct timeline *timeline)
{
	sampler->health.error = 0;
	vector_foreach(cpu, &sampler->cpus) {
		uint64_t now = clock_now(),
			 ticks = sampler->maps->counters[cpu - sampler->cpus.items].ticks;
		int err;

		if (ticks != cpu->ticks) {
			cpu->ticks = ticks;
			cpu->ticked_at = sampler->health.ticked_at = now;
		}
		if (now - cpu->ticked_at < SECOND / 2 + 2 * sampler->period)
			continue;
		if (perf_event_is_alive(cpu->timer)) {
			cpu_retune(sampler, cpu);
			cpu->ticked_at = now;
			continue;
		}
		records_check(records, cpu_number(sampler, cpu), cpu->ticked_at, timeline);
		cpu_close(cpu);
		err = cpu_open(sampler, cpu);
		if (err && err != -ENODEV)
			sampler->health.error = err;
		if (!err)
			cpu_start(sampler, cpu);
	}
}

struct lost_samples sampler_count(const struct sampler *sampler, struct counters *counters)
{
	struct slot_counters sum = {};

	for (size_t slot = 0; slot < sampler->maps->slots; slot++) {
		const volatile struct slot_counters *counts = &sampler->maps->counters[slot];

		sum.samples += counts->samples;
		sum.lost.samples += counts->lost.samples;
		sum.lost.weight += counts->lost.weight;
		sum.lost.part += counts->lost.part;
		sum.time += counts->time;
		sum.frames += counts->frames;
		sum.skipped += counts->skipped;
		sum.misses += counts->misses;
	}
	counters->kernel_samples = sum.samples;
	counters->kernel_nanoseconds = sum.time;
	counters->kernel_frames = sum.frames;
	counters->kernel_cache_misses = sum.misses;
	counters->oom_kills_lost = sampler->maps->variables->oom_kills_lost;
	counters->samples_skipped = sum.skipped;
	counters->waits_untracked = sampler->maps->variables->clocks_refused;
	return sum.lost;
}

struct sampler_health sampler_health(const struct sampler *sampler)
{
	struct sampler_health health = sampler->health;

	vector_foreach(cpu, &sampler->cpus)
		health.cpus += cpu->timer >= 0;
	return health;
}

#include "daemon/kernel/sampler.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/kernel/detune.h"
#include "daemon/kernel/perf_event.h"

/* A record's time is taken a little before the record can be read. */
#define ORDER_MARGIN (2 * MILLISECOND)

struct cpu {
	struct perf_event event;
	uint64_t ticks;
	uint64_t ticked_at;
	uint64_t tunings;
};

struct sampler {
	struct programs *programs;
	const struct shared_maps *maps;
	struct ring *ring;
	struct perf_settings perf;
	int epoll;
	int retune_timer; /* wakes the loop at @retune_at */
	uint64_t retune_at;
	VECTOR(struct cpu) cpus;
	struct sampler_health health;
};

DEFINE_CLEANUP(struct sampler, sampler_destroy)

/* Edge-triggered, since the kernel side decides when a wake-up is worth its cost. */
static int watch(const struct sampler *sampler, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(sampler->epoll, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

static int cpu_open(struct sampler *sampler, struct cpu *cpu)
{
	return perf_event_open(&cpu->event, (int)(cpu - sampler->cpus.items), &sampler->perf) ?:
		       watch(sampler, cpu->event.fd);
}

static void cpu_retune(struct sampler *sampler, struct cpu *cpu)
{
	size_t number = cpu - sampler->cpus.items;
	struct tuning tuning = detune(sampler->perf.period, number + cpu->tunings++);

	sampler->maps->counters[number].surplus = tuning.surplus;
	perf_event_set_period(&cpu->event, tuning.period);
}

static void cpu_start(struct sampler *sampler, struct cpu *cpu)
{
	cpu_retune(sampler, cpu);
	perf_event_enable(&cpu->event);
	cpu->ticked_at = clock_now();
}

/*
 * A timer misses the period after a retuning. At one of the loop's own turns, a second apart, that
 * would be the same part of some job each time.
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
	const struct shared_maps *maps;
	int err;

	sampler->epoll = settings->epoll;
	sampler->retune_at = NEVER;
	*step = "make a timer";
	sampler->retune_timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	err = sampler->retune_timer < 0 ? -errno : watch(sampler, sampler->retune_timer);
	if (err)
		return err;
	*step = "load the BPF programs";
	err = programs_create(settings->config, settings->budget, &sampler->programs);
	if (err)
		return err;
	maps = sampler->maps = programs_maps(sampler->programs);
	err = ring_create(maps->ring, settings->budget->ring, maps->slots, maps->clock_offset, settings->piece_taker, &sampler->ring) ?:
		      watch(sampler, maps->ring);
	if (err)
		return err;

	sampler->health.map_bytes = programs_measure(sampler->programs);
	*step = "open perf events";
	sampler->perf = (struct perf_settings){ settings->config.period,
						settings->budget->perf_buffer,
						maps->timer_program,
						maps->clock_offset,
						settings->config.is_wall ? maps->ipis : -1,
						settings->keeper };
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
	closep(&sampler->retune_timer);
	ring_destroy(sampler->ring);
	programs_destroy(sampler->programs);
	free(sampler);
}

const struct shared_maps *sampler_maps(const struct sampler *sampler)
{
	return sampler->maps;
}

int sampler_start(struct sampler *sampler)
{
	vector_foreach(cpu, &sampler->cpus)
		cpu_start(sampler, cpu);
	sampler->health.ticked_at = clock_now();
	retune_schedule(sampler);
	return programs_attach(sampler->programs);
}

/* The ring goes first, so the records that led to any sample in it are there to be read. */
uint64_t sampler_drain(struct sampler *sampler, struct timeline *timeline)
{
	uint64_t start = clock_now(), reached = ring_drain(sampler->ring, timeline);

	vector_foreach(cpu, &sampler->cpus)
		perf_event_drain(&cpu->event, &sampler->perf, timeline);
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
void sampler_periodic(struct sampler *sampler, struct timeline *timeline)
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
		if (now - cpu->ticked_at < SECOND / 2 + 2 * sampler->perf.period)
			continue;
		if (perf_event_is_alive(&cpu->event)) {
			cpu_retune(sampler, cpu);
			cpu->ticked_at = now;
			continue;
		}
		perf_event_drain(&cpu->event, &sampler->perf, timeline);
		perf_event_close(&cpu->event);
		err = cpu_open(sampler, cpu);
		if (err && err != -ENODEV)
			sampler->health.error = err;
		if (err)
			continue;
		cpu_start(sampler, cpu);
		timeline_add(timeline, EVENT_GAP, cpu->ticked_at, NULL, 0);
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
	counters->samples_skipped = sum.skipped;
	counters->waits_untracked = *sampler->maps->clocks_refused;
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

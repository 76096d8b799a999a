#include "daemon/kinds/wall/sleepers.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

#define READ_SIZE (64 * KIB)

struct listed {
	struct sleeper_record sleeper;
	struct sample_record sample;
};

/* Returns the size of the entry that @bytes begin with, or 0 if that is not all there. */
static size_t entry_take(const struct sampler_maps *maps, const uint8_t *bytes, size_t size,
			 struct timeline *timeline)
{
	const struct listed *listed = (const void *)bytes;
	struct sample *sample;
	size_t frames;

	if (size < sizeof(*listed))
		return 0;
	frames = (listed->sample.kernel_depth + listed->sample.user_depth) * sizeof(uint64_t);
	if (size < sizeof(*listed) + frames)
		return 0;
	sample = NEW(struct sample);
	sample_complete(sample, &listed->sample, sizeof(listed->sample) + frames,
			maps->clock_offset);
	sample->record.stop = sample->record.stop ?: STOP_NEED_TABLE;
	sample->state = listed->sleeper.state;
	sample->is_sleeper = true;
	sample->task = listed->sleeper.task;
	sample->since = listed->sleeper.since;
	sample->place = listed->sleeper.place;
	timeline_add_sample(timeline, maps->sampler, sample);
	return sizeof(*listed) + frames;
}

int sleepers_list(const struct sampler_maps *maps, uint64_t shortest, struct timeline *timeline)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	_cleanup_(closep) int list = bpf_iter_create(maps->sleepers);

	if (list < 0)
		return -errno;
	maps->variables->shortest_sleep = shortest;
	for (;;) {
		size_t taken = 0;
		ssize_t size;

		vector_reserve(&bytes, bytes.count + READ_SIZE);
		size = read(list, bytes.items + bytes.count, READ_SIZE);
		if (size < 0 && errno == EAGAIN)
			continue;
		if (size <= 0)
			return size ? -errno : 0;
		bytes.count += size;
		for (size_t step = 1; step; taken += step)
			step = entry_take(maps, bytes.items + taken, bytes.count - taken, timeline);
		vector_remove(&bytes, 0, taken);
	}
}

bool sleeper_is_still(const struct sampler_maps *maps, const struct sample *sample)
{
	struct clock_slot cached;

	if (bpf_map_lookup_elem(maps->clock_slots, &(uint32_t){ clock_slot_of(sample->task) },
				&cached) < 0 ||
	    (cached.task != sample->task &&
	     bpf_map_lookup_elem(maps->clocks, &sample->task, &cached.clock) < 0))
		return false;
	return cached.clock.since == sample->since && cached.clock.state != THREAD_RUNNING;
}

#include "daemon/kernel/ring.h"

#include <bpf/libbpf.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"

struct ring {
	struct ring_buffer *buffer;
	size_t size;
	const struct sampler_maps *maps;
	struct piece_taker taker;
	struct sample **partial; /* by slot: the parts of a sample that is still to come */

	struct timeline *timeline;
	size_t taken;
	uint64_t last_time;
};

/* Drops the parts of an earlier sample whose last record found the ring full. */
static struct sample *partial_of(struct ring *ring, const struct record_header *header)
{
	struct sample **partial = &ring->partial[header->slot];

	if (!*partial || (*partial)->record.header.time != header->time) {
		sample_destroy(*partial);
		*partial = NEW(struct sample);
		(*partial)->record.header = *header;
	}
	return *partial;
}

static void sample_end(struct ring *ring, const struct sample_record *record, size_t size)
{
	struct sample *sample = partial_of(ring, &record->header);

	ring->partial[record->header.slot] = NULL;
	sample_complete(sample, record, size, ring->maps->clock_offset);
	timeline_add_sample(ring->timeline, ring->maps->sampler, sample);
}

static void oom_kill_add(struct ring *ring, const struct sample_record *record)
{
	struct sample *sample = NEW(struct sample);

	sample_complete(sample, record, sizeof(*record), ring->maps->clock_offset);
	sample->oom = xmemdup(record + 1, sizeof(*sample->oom));
	timeline_add_sample(ring->timeline, ring->maps->sampler, sample);
}

static int record_handle(void *context, void *data, size_t size)
{
	const struct record_header *header = data;
	struct ring *ring = context;

	ring->last_time = header->time + ring->maps->clock_offset;
	if (header->type == RECORD_SAMPLE)
		sample_end(ring, data, size);
	else if (header->type == RECORD_OOM_KILL)
		oom_kill_add(ring, data);
	else if (header->type == RECORD_CGROUP)
		timeline_add(ring->timeline, EVENT_CGROUP, ring->last_time, data, size)->sampler =
			ring->maps->sampler;
	else
		sample_add_part(partial_of(ring, header), header, size, ring->taker);
	ring->taken += size;
	return ring->taken > ring->size ? -EAGAIN : 0;
}

int ring_create(const struct sampler_maps *maps, size_t size, struct piece_taker taker,
		struct ring **ret)
{
	struct ring *ring = NEW(struct ring);

	*ring = (struct ring){ .maps = maps, .size = size, .taker = taker };
	ring->partial = xcalloc(maps->slots, sizeof(void *));
	ring->buffer = ring_buffer__new(maps->ring, record_handle, ring, NULL);
	if (!ring->buffer) {
		int err = -errno;

		ring_destroy(ring);
		return err;
	}
	*ret = ring;
	return 0;
}

void ring_destroy(struct ring *ring)
{
	if (!ring)
		return;
	for (size_t slot = 0; slot < ring->maps->slots; slot++)
		sample_destroy(ring->partial[slot]);
	free(ring->partial);
	ring_buffer__free(ring->buffer);
	free(ring);
}

uint64_t ring_drain(struct ring *ring, struct timeline *timeline)
{
	ring->timeline = timeline;
	ring->taken = 0;
	return ring_buffer__consume(ring->buffer) == -EAGAIN ? ring->last_time : NEVER;
}

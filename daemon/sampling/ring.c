#include "daemon/sampling/ring.h"

#include <bpf/libbpf.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"

struct ring {
	struct ring_buffer *buffer;
	size_t size;
	int64_t clock_offset;
	size_t cpus;
	struct piece_taker taker;
	struct sample **partial; /* by CPU: the parts of a sample that is still to come */

	struct timeline *timeline;
	size_t taken;
	uint64_t last_time;
};

/* What an earlier sample left, when the ring had no room for its last record, is dropped. */
static struct sample *partial_of(struct ring *ring, const struct record_header *header)
{
	struct sample **slot = &ring->partial[header->cpu];

	if (!*slot || (*slot)->record.header.time != header->time) {
		sample_destroy(*slot);
		*slot = NEW(struct sample);
		(*slot)->record.header = *header;
	}
	return *slot;
}

static void chunk_add(struct sample *sample, const struct chunk_record *record, size_t size)
{
	size -= offsetof(struct chunk_record, bytes);
	vector_push(&sample->chunks,
		    (struct stack_chunk){ record->address, size, sample->copy.count });
	buffer_append(&sample->copy, record->bytes, size);
}

static void interpreted_add(struct sample *sample, const struct interpreted_record *record,
			    size_t size)
{
	size_t count =
		(size - offsetof(struct interpreted_record, frames)) / sizeof(*record->frames);

	vector_reserve(&sample->interpreted, sample->interpreted.count + count);
	for (size_t i = 0; i < count; i++)
		vector_push(&sample->interpreted, record->frames[i]);
	sample->interpreted_end = record->end;
	sample->interpreted_end.depth = MIN(record->end.depth, sample->interpreted.count);
}

static void stack_pointers_add(struct sample *sample, const struct stack_pointers_record *record,
			       size_t size)
{
	size_t count = (size - offsetof(struct stack_pointers_record, halves)) / sizeof(uint32_t);

	vector_reserve(&sample->stack_pointers, count);
	memcpy(sample->stack_pointers.items, record->halves, count * sizeof(uint32_t));
	sample->stack_pointers.count = count;
}

static void sample_complete(struct ring *ring, const struct sample_record *record, size_t size)
{
	struct sample *sample = partial_of(ring, &record->header);

	ring->partial[record->header.cpu] = NULL;
	sample->record = *record;
	sample->record.header.time = ring->last_time;
	sample->record.comm.text[COMM_SIZE - 1] = 0;
	sample->record.thread_name.text[COMM_SIZE - 1] = 0;
	size -= sizeof(*record);
	sample->frames.items = xmemdup(record + 1, size);
	sample->frames.count = sample->frames.capacity = size / sizeof(uint64_t);
	timeline_add(ring->timeline, EVENT_SAMPLE, ring->last_time, NULL, 0)->sample = sample;
}

static int record_take(void *context, void *data, size_t size)
{
	const struct record_header *header = data;
	struct ring *ring = context;

	ring->last_time = header->time + ring->clock_offset;
	if (header->type == RECORD_SAMPLE)
		sample_complete(ring, data, size);
	else if (header->type == RECORD_REGISTERS)
		partial_of(ring, header)->state = ((const struct registers_record *)data)->state;
	else if (header->type == RECORD_CHUNK)
		chunk_add(partial_of(ring, header), data, size);
	else if (header->type == RECORD_INTERPRETED)
		interpreted_add(partial_of(ring, header), data, size);
	else if (header->type == RECORD_STACK_POINTERS)
		stack_pointers_add(partial_of(ring, header), data, size);
	else if (header->type == RECORD_PIECE)
		ring->taker.take(ring->taker.context, header->cpu,
				 &((const struct piece_record *)data)->piece);
	else
		timeline_add(ring->timeline, EVENT_CGROUP, ring->last_time, data, size);
	ring->taken += size;
	return ring->taken > ring->size ? -EAGAIN : 0;
}

int ring_create(int map, size_t size, size_t cpus, int64_t clock_offset, struct piece_taker taker,
		struct ring **ret)
{
	struct ring *ring = NEW(struct ring);

	*ring = (struct ring){
		.size = size, .clock_offset = clock_offset, .cpus = cpus, .taker = taker
	};
	ring->partial = xcalloc(cpus, sizeof(void *));
	ring->buffer = ring_buffer__new(map, record_take, ring, NULL);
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
	for (size_t cpu = 0; cpu < ring->cpus; cpu++)
		sample_destroy(ring->partial[cpu]);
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

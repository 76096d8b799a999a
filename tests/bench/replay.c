/*
 * Linked around lsprofd's use of its ring. It records the first samples that the kernel has walked,
 * and from then on delivers only those, over and over, at REPLAY_RATE a second.
 */
#include <bpf/libbpf.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/vector.h"
#include "bpf/abi/abi.h"

#define RECORDED_SAMPLES 5000

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
typeof(ring_buffer__new) __real_ring_buffer__new, __wrap_ring_buffer__new;
typeof(ring_buffer__consume) __real_ring_buffer__consume, __wrap_ring_buffer__consume;

struct record {
	struct record_header *header;
	size_t size;
};

static struct {
	ring_buffer_sample_fn take;
	void *context;
	VECTOR(struct record) records;
	size_t samples, next;
	uint64_t time;
} tape;

static int record_keep(void *context, void *data, size_t size)
{
	const struct record_header *header = data;

	if (tape.samples == RECORDED_SAMPLES)
		return 0;
	tape.time = header->time;
	/* Of one slot, so that the parts of a sample stay together. */
	if (!header->slot && header->type != RECORD_CGROUP && header->type != RECORD_PIECE) {
		vector_push(&tape.records, (struct record){ xmemdup(data, size), size });
		tape.samples += header->type == RECORD_SAMPLE;
	}
	if (!header->slot && header->type == RECORD_SAMPLE &&
	    ((const struct sample_record *)data)->stop == STOP_NEED_TABLE) {
		tape.samples--;
		while (tape.records.count &&
		       vector_last(&tape.records)->header->time == header->time)
			free(tape.records.items[--tape.records.count].header);
	}
	return tape.take(context, data, size);
}

struct ring_buffer *__wrap_ring_buffer__new(int map, ring_buffer_sample_fn take, void *context,
					    const struct ring_buffer_opts *options)
{
	tape.take = take;
	tape.context = context;
	return __real_ring_buffer__new(map, record_keep, context, options);
}

int __wrap_ring_buffer__consume(struct ring_buffer *ring)
{
	uint64_t step = SECOND / strtoul(getenv("REPLAY_RATE") ?: "1", NULL, 10), now = clock_now();
	int result = __real_ring_buffer__consume(ring);

	while (tape.samples == RECORDED_SAMPLES && tape.time + step < now) {
		struct record record = tape.records.items[tape.next++ % tape.records.count];

		record.header->time = tape.time + step;
		tape.take(tape.context, record.header, record.size);
		tape.time += record.header->type == RECORD_SAMPLE ? step : 0;
	}
	return result;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#include "daemon/kernel/timeline.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#define BLOCK_SIZE (32 * KIB)

/*
 * Events are allocated from blocks: thousands are freed in nearly the order of their creation,
 * which malloc is slow at.
 */
struct event_block {
	size_t references;
	size_t used;
	uint8_t bytes[];
};

static void block_unref(struct event_block *block)
{
	if (block && !--block->references)
		free(block);
}

static struct event *event_allocate(struct timeline *timeline, size_t size)
{
	struct event_block *block = timeline->block;
	struct event *event;

	size = ROUND_UP(size, 8);
	if (!block || block->used + size > BLOCK_SIZE) {
		block_unref(block);
		block = timeline->block = xcalloc(1, sizeof(*block) + MAX(size, BLOCK_SIZE));
		block->references = 1;
	}
	event = (struct event *)(block->bytes + block->used);
	event->block = block;
	block->used += size;
	block->references++;
	return event;
}

void timeline_deinit(struct timeline *timeline)
{
	vector_free(&timeline->events);
	block_unref(timeline->block);
}

struct event *timeline_add(struct timeline *timeline, enum event_type type, uint64_t time,
			   const void *payload, size_t size)
{
	struct event *event = event_allocate(timeline, sizeof(*event) + size + 1);

	event->time = time;
	event->sequence = timeline->sequence++;
	event->type = type;
	event->size = size;
	if (size)
		memcpy(event->payload, payload, size);
	vector_push(&timeline->events, event);
	return event;
}

void timeline_add_sample(struct timeline *timeline, uint32_t sampler, struct sample *sample)
{
	struct event *event =
		timeline_add(timeline, EVENT_SAMPLE, sample->record.header.time, NULL, 0);

	timeline->samples++;
	event->sampler = sampler;
	event->sample = sample;
}

enum urgency timeline_urgency(const struct timeline *timeline)
{
	enum urgency urgency = URGENCY_NONE;

	vector_foreach(event, &timeline->events) {
		const struct sample *sample =
			(*event)->type == EVENT_SAMPLE ? (*event)->sample : NULL;

		if ((*event)->type == EVENT_SCAN || (*event)->type == EVENT_REMAP_CHECK ||
		    (sample && sample->record.flags & SAMPLE_URGENT))
			return URGENCY_AT_ONCE;
		if (sample && sample->record.stop == STOP_NEED_TABLE)
			urgency = URGENCY_NEXT_POLL;
	}
	return urgency;
}

/* A sleeper is listed before the ring is drained of its cgroups, which have the same time. */
static int event_compare(const void *a, const void *b)
{
	const struct event *first = *(struct event *const *)a, *second = *(struct event *const *)b;

	return COMPARE(first->time, second->time)					  ?:
		       COMPARE(second->type == EVENT_CGROUP, first->type == EVENT_CGROUP) ?:
		       COMPARE(first->sequence, second->sequence);
}

void timeline_drop_samples(struct timeline *timeline, uint32_t sampler)
{
	vector_foreach(event, &timeline->events)
		if ((*event)->type == EVENT_SAMPLE && (*event)->sampler == sampler)
			sample_destroy(TAKE_PTR((*event)->sample));
}

void timeline_sort(struct timeline *timeline)
{
	vector_sort(&timeline->events, event_compare);
}

struct event *timeline_next(struct timeline *timeline, uint64_t horizon)
{
	struct event **events = timeline->events.items;
	size_t consumed = timeline->consumed;

	if (consumed && events[consumed - 1]->type == EVENT_SAMPLE)
		sample_destroy(events[consumed - 1]->sample);
	if (consumed)
		block_unref(events[consumed - 1]->block);
	if (consumed < timeline->events.count && events[consumed]->time <= horizon)
		return events[timeline->consumed++];
	if (consumed)
		vector_remove(&timeline->events, 0, consumed);
	timeline->consumed = 0;
	return NULL;
}

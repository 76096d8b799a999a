/* Turns the records in the BPF ring buffer into events. */
#pragma once

#include "daemon/sampling/timeline.h"

struct ring;

/* It gets each piece as it is drained, since another CPU's sample that needs it may be older. */
struct piece_taker {
	void (*take)(void *context, uint32_t cpu, const struct function_piece *piece);
	void *context;
};

int ring_create(int map, size_t size, size_t cpus, int64_t clock_offset, struct piece_taker taker,
		struct ring **ret);
void ring_destroy(struct ring *ring);

/* Takes at most the ring's size. Returns NEVER, or if it left some, the last time that it took. */
uint64_t ring_drain(struct ring *ring, struct timeline *timeline);

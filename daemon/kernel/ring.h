/* Turns the records in the BPF ring buffer into events. */
#pragma once

#include "daemon/kernel/timeline.h"

struct ring;

int ring_create(int map, size_t size, size_t slots, int64_t clock_offset, struct piece_taker taker,
		struct ring **ret);
void ring_destroy(struct ring *ring);

/* Takes at most the ring's size. Returns NEVER, or if it left some, the last time that it took. */
uint64_t ring_drain(struct ring *ring, struct timeline *timeline);

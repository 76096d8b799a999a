/* Turns the records in the BPF ring buffer into events. */
#pragma once

#include "daemon/kernel/programs.h"
#include "daemon/kernel/timeline.h"

struct ring;

int ring_create(const struct sampler_maps *maps, size_t size, struct piece_taker taker,
		struct ring **ret);
void ring_destroy(struct ring *ring);

/* Takes at most the ring's size. Returns NEVER, or if it left some, the last time that it took. */
uint64_t ring_drain(struct ring *ring, struct timeline *timeline);

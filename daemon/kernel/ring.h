/* Turns the records in the BPF ring buffer into events. */
#pragma once

#include "daemon/kernel/programs.h"
#include "daemon/kernel/timeline.h"

struct ring;

int ring_create(const struct sampler_maps *maps, size_t size, struct piece_taker taker,
		struct ring **ret);
void ring_destroy(struct ring *ring);

/*
 * Consumes at most the ring's size. Returns NEVER if it is empty then, or else the last record's
 * time.
 */
uint64_t ring_drain(struct ring *ring, struct timeline *timeline);

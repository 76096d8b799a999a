/* Takes samples through their stages, and keeps those that have to wait. */
#pragma once

#include "daemon/samples/pending.h"

/* Takes @sample, which is the timeline's current event. */
void finisher_take(struct finisher *finisher, struct sample *sample);

/* Takes the waiting samples further. Those from before @oldest end with what they have. */
void finisher_advance(struct finisher *finisher, uint64_t oldest);

/* Frees the waiting samples, but not the windows. */
void finisher_deinit(struct finisher *finisher);

/* Every sample up to this time is in its window. */
uint64_t finisher_settled_time(const struct finisher *finisher);

bool finisher_has_sample_of(const struct finisher *finisher, uint32_t pid);

/* The number of samples from before @time that still wait. */
size_t finisher_count_waiting(const struct finisher *finisher, uint64_t time);

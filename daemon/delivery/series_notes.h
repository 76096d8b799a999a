/* What the backend has made of each series, so that the trouble of one spares the others. */
#pragma once

#include "base/hashmap.h"
#include "proto/labels.h"

/* It has only series with trouble. A zeroed one is empty. */
struct series_notes {
	struct hashmap by_series;
};

void series_notes_deinit(struct series_notes *notes);

/* The number by which the other functions know a series. */
uint64_t series_identify(const struct label_vector *labels);

/* A @time of 0 says that it got through. */
void series_note_failure(struct series_notes *notes, uint64_t series, uint64_t time);
uint64_t series_failure_time(const struct series_notes *notes, uint64_t series);

/* Its parts are smaller than @weight for a while. */
void series_shrink(struct series_notes *notes, uint64_t series, size_t weight, uint64_t now);
size_t series_part_size(const struct series_notes *notes, uint64_t series, uint64_t now);

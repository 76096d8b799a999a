/* Failures and part sizes for each series, so that one series' trouble spares the others. */
#pragma once

#include "base/hashmap.h"
#include "proto/profile/labels.h"

/* Holds only series that have failed. A zeroed one is empty. */
struct series_notes {
	struct hashmap by_series;
};

void series_notes_deinit(struct series_notes *notes);

/* The number by which the other functions know a series. */
uint64_t series_identify(const struct label_vector *labels);

void series_note_failure(struct series_notes *notes, uint64_t series, uint64_t time);

/* When the series last failed, or 0 if a request of it has been accepted since. */
uint64_t series_failure_time(const struct series_notes *notes, uint64_t series);

/* Notes an accepted part. Returns whether the series' other parts should be made anew. */
bool series_note_success(struct series_notes *notes, uint64_t series, size_t weight);

/* Keeps the series' parts smaller than @weight for ten minutes. */
void series_shrink(struct series_notes *notes, uint64_t series, size_t weight, uint64_t now);
size_t series_part_size(const struct series_notes *notes, uint64_t series, uint64_t now);

/* Size was not the cause: undoes the shrinking of @series, and all that has not helped. */
void series_unshrink(struct series_notes *notes, uint64_t series);

/* For a 429. Parts shrink only once it is shown that small ones pass where large ones never do. */
void series_note_throttling(struct series_notes *notes, uint64_t series, size_t weight,
			    uint64_t now);

/* A series' refusals since it was last accepted. Valid until the notes change. */
struct series_refusals {
	bool has_any;
	unsigned int strikes;	  /* refusals that came after another request was accepted */
	uint64_t accepted_before; /* pacing.accepted at the last refusal */
};

struct series_refusals *series_refusals(struct series_notes *notes, uint64_t series);

#include "daemon/delivery/series_notes.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "proto/push/series.h"

/* With more notes than this, all are dropped and learnt again. */
#define MAX_NOTES (4UL * MAX_SERIES)

/* After this, full parts are tried again, since the backend's limit may have been raised. */
#define SHRUNK_LIFE (10 * MINUTE)

/* A part above the backend's burst gets 429 for ever. One below this size is taken to fit. */
#define BURST_PROBE_SIZE (32 * KIB)
#define THROTTLES_BEFORE_PROBE 8

/* The test of whether a series' parts are above the burst. */
enum burst_test {
	BURST_UNSUSPECTED,
	BURST_PROBING,	 /* until a small part gets through */
	BURST_SUSPECTED, /* a small part has passed: a 429 for a larger one shrinks the parts */
};

struct note {
	uint64_t series;
	uint64_t failed_at;
	uint64_t shrunk_until;
	size_t part_size;
	bool shrinking_helped;
	unsigned int throttles; /* 429s since a part as heavy as the next field was accepted */
	size_t lightest_throttled;
	size_t heaviest_accepted; /* since the first of those 429s */
	enum burst_test burst;
	struct series_refusals refusals;
};

void series_notes_deinit(struct series_notes *notes)
{
	hashmap_deinit_free(&notes->by_series);
	*notes = (struct series_notes){};
}

uint64_t series_identify(const struct label_vector *labels)
{
	uint64_t sum = 0;

	vector_foreach(label, labels)
		sum += hash_bytes(label->key, strlen(label->key)) *
		       (hash_bytes(label->value, strlen(label->value)) | 1);
	return sum;
}

static struct note *note_find(const struct series_notes *notes, uint64_t series)
{
	return notes->by_series.count ? hashmap_get(&notes->by_series, &series) : NULL;
}

static struct note *note_get(struct series_notes *notes, uint64_t series)
{
	struct note *note = note_find(notes, series);

	if (note)
		return note;
	if (notes->by_series.count >= MAX_NOTES)
		series_notes_deinit(notes);
	notes->by_series.key_size = sizeof(series);
	note = NEW(struct note);
	note->series = series;
	hashmap_put(&notes->by_series, note);
	return note;
}

void series_note_failure(struct series_notes *notes, uint64_t series, uint64_t time)
{
	note_get(notes, series)->failed_at = time;
}

bool series_note_success(struct series_notes *notes, uint64_t series, size_t weight)
{
	struct note *note = note_find(notes, series);
	bool was_probe = note && note->burst == BURST_PROBING;

	if (!note)
		return false;
	note->failed_at = 0;
	note->refusals = (struct series_refusals){};
	note->shrinking_helped = true;
	note->heaviest_accepted = MAX(note->heaviest_accepted, weight);
	if (weight >= note->lightest_throttled) {
		note->burst = BURST_UNSUSPECTED;
		note->throttles = 0;
	} else if (was_probe) {
		note->burst = BURST_SUSPECTED;
	}
	return was_probe;
}

void series_note_throttling(struct series_notes *notes, uint64_t series, size_t weight,
			    uint64_t now)
{
	struct note *note = note_get(notes, series);

	if (!note->throttles)
		note->heaviest_accepted = 0;
	if (weight <= MAX(BURST_PROBE_SIZE, note->heaviest_accepted))
		return;
	note->lightest_throttled =
		note->throttles++ ? MIN(note->lightest_throttled, weight) : weight;
	if (note->burst == BURST_SUSPECTED)
		series_shrink(notes, series, weight, now);
	else if (note->throttles >= THROTTLES_BEFORE_PROBE)
		note->burst = BURST_PROBING;
}

struct series_refusals *series_refusals(struct series_notes *notes, uint64_t series)
{
	return &note_get(notes, series)->refusals;
}

uint64_t series_failure_time(const struct series_notes *notes, uint64_t series)
{
	const struct note *note = note_find(notes, series);

	return note ? note->failed_at : 0;
}

static size_t note_part_size(const struct note *note, uint64_t now)
{
	return note && now < note->shrunk_until ? note->part_size : PART_MAX_SIZE;
}

void series_shrink(struct series_notes *notes, uint64_t series, size_t weight, uint64_t now)
{
	struct note *note = note_get(notes, series);

	note->part_size = MIN(note_part_size(note, now), weight / 4 * 3);
	note->shrunk_until = now + SHRUNK_LIFE;
	note->shrinking_helped = false;
}

void series_unshrink(struct series_notes *notes, uint64_t series)
{
	struct note *note;

	hashmap_foreach(note, &notes->by_series)
		if (note->series == series || !note->shrinking_helped)
			note->shrunk_until = 0;
}

size_t series_part_size(const struct series_notes *notes, uint64_t series, uint64_t now)
{
	const struct note *note = note_find(notes, series);

	return MIN(note_part_size(note, now),
		   note && note->burst == BURST_PROBING ? BURST_PROBE_SIZE : PART_MAX_SIZE);
}

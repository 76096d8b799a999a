#include "daemon/delivery/series_notes.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/hash.h"
#include "proto/series.h"

/* Past it, all are forgotten and learnt again. */
#define MAX_NOTES (4UL * MAX_SERIES)

/* After this, full parts are tried again, since the backend's limit may have been raised. */
#define SHRUNK_LIFE (10 * MINUTE)

struct note {
	uint64_t series;
	uint64_t failed_at;
	uint64_t shrunk_until;
	size_t part_size;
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
	if (time || note_find(notes, series))
		note_get(notes, series)->failed_at = time;
}

uint64_t series_failure_time(const struct series_notes *notes, uint64_t series)
{
	const struct note *note = note_find(notes, series);

	return note ? note->failed_at : 0;
}

void series_shrink(struct series_notes *notes, uint64_t series, size_t weight, uint64_t now)
{
	size_t before = series_part_size(notes, series, now);
	struct note *note = note_get(notes, series);

	note->part_size = MIN(before, weight / 4 * 3);
	note->shrunk_until = now + SHRUNK_LIFE;
}

size_t series_part_size(const struct series_notes *notes, uint64_t series, uint64_t now)
{
	const struct note *note = note_find(notes, series);

	return note && now < note->shrunk_until ? note->part_size : PART_MAX_SIZE;
}

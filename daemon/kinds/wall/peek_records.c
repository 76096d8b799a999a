#include "daemon/kinds/wall/peek_records.h"

#include <errno.h>
#include <stddef.h>

#include "base/cursor.h"

/* Whether @size is that of a record which is cut short somewhere in its last field. */
#define SIZE_FITS(size, type, last) ((size) >= offsetof(type, last) && (size) <= sizeof(type))

static bool walk_may_end_with(uint16_t stop)
{
	return stop == STOP_NONE || stop == STOP_WHOLE || stop == STOP_TOO_DEEP ||
	       stop == STOP_BUSY || stop == STOP_INTERPRETER;
}

static bool record_is_valid(const struct record_header *header, uint64_t size)
{
	const struct interpreted_record *frames = (const void *)header;
	const struct piece_record *piece = (const void *)header;

	switch (size < sizeof(*header) ? RECORD_SAMPLE : header->type) {
	case RECORD_CHUNK:
		return SIZE_FITS(size, struct chunk_record, bytes);
	case RECORD_LABELS:
		return SIZE_FITS(size, struct labels_record, found);
	case RECORD_INTERPRETED:
		return SIZE_FITS(size, struct interpreted_record, frames) &&
		       walk_may_end_with(frames->end.stop);
	case RECORD_PIECE:
		return SIZE_FITS(size, struct piece_record, piece.bytes) &&
		       piece->piece.size == size - offsetof(struct piece_record, piece.bytes);
	default:
		return false;
	}
}

/* NULL if the next record is bad. */
static struct record_header *record_next(struct cursor *records, uint64_t *size)
{
	struct record_header *header;

	*size = cursor_u64(records);
	header = (void *)cursor_bytes(records, *size);
	cursor_bytes(records, -*size % 8);
	return !records->failed && record_is_valid(header, *size) ? header : NULL;
}

int peek_records_take(struct buffer *records, struct sample *sample, uint32_t slot,
		      struct piece_taker taker)
{
	struct cursor rest = cursor_over(records->items, records->count);
	struct record_header *header;
	uint64_t size;

	while (cursor_left(&rest))
		if (!record_next(&rest, &size))
			return -EPROTO;
	rest = cursor_over(records->items, records->count);
	while ((header = record_next(&rest, &size))) {
		header->slot = slot;
		sample_add_part(sample, header, size, taker);
	}
	return 0;
}

/* Answers that only a peeker which a process has taken over would give. */
#include <errno.h>

#include "daemon/kinds/wall/peek_records.h"
#include "tests/support/unit.h"

#define CHUNK_HEAD offsetof(struct chunk_record, bytes)
#define PIECE_HEAD offsetof(struct piece_record, piece.bytes)
#define FRAMES_HEAD offsetof(struct interpreted_record, frames)

union record {
	struct record_header header;
	struct piece_record piece;
	struct interpreted_record frames;
	uint8_t bytes[2 * sizeof(struct labels_record)];
};

static void piece_count(void *count, uint32_t slot, const struct function_piece *piece)
{
	*(size_t *)count += slot + piece->size;
}

static void record_append(struct buffer *records, const union record *record, uint64_t size)
{
	buffer_append(records, &size, sizeof(size));
	buffer_append(records, record, ROUND_UP(MIN(size, sizeof(*record)), 8));
}

/* A good chunk comes first, which must be taken only with the rest. */
static void assert_answer(const union record *record, uint64_t size, int result)
{
	_cleanup_(vector_freep) struct buffer records = {};
	struct sample *sample = NEW(struct sample);
	size_t pieces = 0;

	record_append(&records, &(union record){ .header.type = RECORD_CHUNK }, CHUNK_HEAD + 8);
	record_append(&records, record, size);
	assert_int_equal(
		peek_records_take(&records, sample, 1,
				  (struct piece_taker){ .take = piece_count, .context = &pieces }),
		result);
	assert_int_equal(sample->copy.count > 0, !result);
	assert_int_equal(pieces > 0, !result && record->header.type == RECORD_PIECE);
	sample_destroy(sample);
}

TEST(a_record_must_have_the_size_of_its_type)
{
	static const struct {
		enum record_type type;
		uint64_t least, most;
	} types[] = {
		{ RECORD_CHUNK, CHUNK_HEAD, sizeof(struct chunk_record) },
		{ RECORD_INTERPRETED, FRAMES_HEAD, sizeof(struct interpreted_record) },
		{ RECORD_LABELS, sizeof(struct record_header), sizeof(struct labels_record) },
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		union record record = { .bytes = {} };

		record.header.type = types[i].type;
		assert_answer(&record, types[i].least, 0);
		assert_answer(&record, types[i].most, 0);
		assert_answer(&record, 0, -EPROTO);
		assert_answer(&record, types[i].least - 1, -EPROTO);
		assert_answer(&record, types[i].most + 1, -EPROTO);
		assert_answer(&record, UINT64_MAX, -EPROTO);
	}
}

TEST(a_record_must_make_sense)
{
	union record record = { .bytes = {} };

	record.header.type = RECORD_REGISTERS;
	assert_answer(&record, sizeof(struct registers_record), -EPROTO);
	record.header.type = RECORD_INTERPRETED;
	record.frames.end.stop = STOP_COUNT;
	assert_answer(&record, FRAMES_HEAD, -EPROTO);
	record.header.type = RECORD_PIECE;
	record.piece.piece.size = 5;
	assert_answer(&record, PIECE_HEAD + 5, 0);
	assert_answer(&record, PIECE_HEAD + 4, -EPROTO);
}

RUN_TESTS(T(a_record_must_have_the_size_of_its_type), T(a_record_must_make_sense))

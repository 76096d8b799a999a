#include "daemon/host/runtimes/pieces.h"

/* A larger buffer is not kept between definitions. */
#define KEPT_BUFFER_SIZE (8 * KIB)

void raw_definition_reset(struct raw_definition *raw)
{
	if (raw->bytes.capacity > KEPT_BUFFER_SIZE)
		vector_free(&raw->bytes);
	raw->bytes.count = 0;
	raw->key = KEY_NONE;
	memset(raw->parts, 0, sizeof(raw->parts));
}

/*
 * Only a full piece of lines can be continued. Any other repeated part begins the definition anew.
 */
static bool piece_continues(const struct raw_definition *raw, const struct function_piece *piece)
{
	uint32_t size = raw->parts[piece->part].size;

	return piece->part == raw->last_part && piece->part >= PART_LINES && size &&
	       size % PIECE_SIZE == 0 && size < MAX_PART_PIECES * PIECE_SIZE;
}

bool raw_definition_add(struct raw_definition *raw, const struct function_piece *piece)
{
	if (piece->part > PART_END || !piece->kind || piece->kind >= RUNTIME_KINDS)
		return false;
	if (piece->key != raw->key ||
	    (piece->part != PART_END && raw->parts[piece->part].is_there &&
	     !piece_continues(raw, piece)))
		raw_definition_reset(raw);
	raw->key = piece->key;
	if (piece->part == PART_END) {
		raw->kind = piece->kind;
		raw->version = piece->version;
		raw->first_line = (int32_t)piece->detail;
		return true;
	}
	if (!raw->parts[piece->part].is_there)
		raw->parts[piece->part].start = raw->bytes.count;
	raw->parts[piece->part].is_there = true;
	raw->parts[piece->part].size += piece->size;
	raw->parts[piece->part].detail = piece->detail;
	raw->last_part = piece->part;
	vector_reserve(&raw->bytes, raw->bytes.count + piece->size + 1);
	buffer_append(&raw->bytes, piece->bytes, piece->size);
	return false;
}

struct function_parts raw_definition_parts(const struct raw_definition *raw)
{
	struct function_parts parts = { .version = raw->version, .first_line = raw->first_line };

	for (size_t i = 0; i < FUNCTION_PARTS; i++) {
		parts.bytes[i] = cursor_over(
			raw->parts[i].is_there ? raw->bytes.items + raw->parts[i].start : NULL,
			raw->parts[i].size);
		parts.details[i] = raw->parts[i].detail;
	}
	return parts;
}

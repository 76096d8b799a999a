#include "daemon/host/runtimes/javascript_translations.h"

/* An exit has three small integers. The second is the offset of its translation. */
#define EXIT_ENTRY_SIZE 24
#define EXIT_TRANSLATION 12

/* The first two opcodes are interpreted frames. */
#define INTERPRETED_OPCODES 2

/* Operations that are read for one piece of code. Real code has less than a tenth. */
#define MAX_EFFORT (1 << 20)
#define MAX_FRAMES 64

/* How many operands each opcode has. The last repeats operations of the basis. */
struct opcodes {
	const char *operands;
	uint32_t begin; /* this and the next begin a translation */
};

static struct opcodes opcodes_of(uint32_t version)
{
	if (version < RUNTIME_VERSION(13, 0))
		return (struct opcodes){ "5333213432103311111111111111111101111121", 12 };
	return (struct opcodes){ "643321343331003311101111111111111111101111121", 14 };
}

/* The sign is in the lowest bit. */
static int64_t signed_read(struct cursor *cursor)
{
	uint32_t bits = cursor_uleb(cursor);

	return bits & 1 ? -(int64_t)(bits >> 1) : bits >> 1;
}

/*
 * Reads the operations that follow a translation's first, up to the next translation. Many stand
 * for the operations with the same numbers in an earlier one, the basis.
 */
static void frames_read(struct translations *translations, struct cursor rest,
			const struct translated_frames *basis, struct translated_frames *ret)
{
	struct opcodes opcodes = opcodes_of(translations->parts->version);
	uint32_t count = strlen(opcodes.operands), number = 0;

	while (cursor_left(&rest) && ret->count < MAX_FRAMES &&
	       ++translations->effort < MAX_EFFORT) {
		uint32_t opcode = cursor_u8(&rest), repeats, operands;

		if (opcode - opcodes.begin < 2)
			return;
		if (opcode >= count - 1) {
			repeats = opcode >= count ? opcode - count : cursor_uleb(&rest);
			vector_foreach(frame, basis)
				if (frame->operation - number < repeats)
					vector_push(ret, *frame);
			translations->effort += basis->count;
			number += repeats;
			continue;
		}
		operands = opcodes.operands[opcode] - '0';
		if (opcode < INTERPRETED_OPCODES) {
			int64_t position = signed_read(&rest), literal = signed_read(&rest);

			/* The function's entry is at -1. */
			vector_push(ret, (struct translated_frame){ .operation = number,
								    .literal = literal,
								    .position = MAX(position, 0) });
			operands -= 2;
		}
		while (operands--)
			cursor_uleb(&rest);
		number++;
	}
	if (rest.failed || cursor_left(&rest))
		ret->count = 0;
}

/* Moves past a translation's first operation. Returns how far before it its basis is, or 0. */
static uint64_t begin_read(struct cursor *rest, uint32_t version)
{
	uint64_t distance;

	if (cursor_u8(rest) - opcodes_of(version).begin >= 2)
		cursor_fail(rest);
	distance = cursor_uleb(rest);
	cursor_uleb(rest);
	cursor_uleb(rest);
	return distance;
}

void translations_find(struct translations *translations, uint64_t exit,
		       struct translated_frames *ret)
{
	const struct function_parts *parts = translations->parts;
	struct cursor entry =
		cursor_at(parts->bytes[PART_EXITS], exit * EXIT_ENTRY_SIZE + EXIT_TRANSLATION);
	uint64_t offset = cursor_u32(&entry), distance;
	struct cursor rest = cursor_at(parts->bytes[PART_TRANSLATIONS], offset);

	ret->count = 0;
	distance = begin_read(&rest, parts->version);
	if (entry.failed || rest.failed || distance > offset)
		return;
	if (distance && translations->basis_end != offset - distance + 1) {
		struct cursor basis = cursor_at(parts->bytes[PART_TRANSLATIONS], offset - distance);

		translations->basis_end = offset - distance + 1;
		translations->basis.count = 0;
		begin_read(&basis, parts->version);
		frames_read(translations, basis, &(struct translated_frames){},
			    &translations->basis);
	}
	frames_read(translations, rest, &translations->basis, ret);
}

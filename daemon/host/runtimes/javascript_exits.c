#include "daemon/host/runtimes/javascript_exits.h"

#include "base/cleanup.h"
#include "bpf/unwind/code_scan_state.h"

#define WALKER static

typedef struct code_scan *walk_handle;

static struct code_scan *code_scan_of(walk_handle scan)
{
	return scan;
}

#ifdef ARCH_X86_64
#include "bpf/unwind/decode_x86_64.h"
#else
#include "bpf/unwind/decode_arm64.h"
#endif

#define EXIT_SIZE 4
#define MAX_BACK_JUMPS 2048

/* From this version, a table of safepoints begins with the size of the frame. */
#define FIRST_WITH_FRAME_SIZE RUNTIME_VERSION(13, 0)

static struct cursor safepoints_of(const struct function_parts *parts)
{
	return cursor_at(parts->bytes[PART_CODE], (uint32_t)parts->first_line);
}

/*
 * In both compilers' tables, an entry has the call's end, the exit's number and the exit's offset.
 * The last two have 1 added, and each is as wide as its largest value. Exactly one entry must fit.
 */
int64_t javascript_exit_call(const struct function_parts *parts)
{
	uint64_t exit = parts->details[PART_CODE], count = parts->details[PART_LINE_INDEX];
	size_t number_size = count > UINT8_MAX ? 2 : 1, found = 0;
	int64_t call = -1;

	for (size_t size = 1; size <= 3; size++) {
		/* The largest exit is in the last few bytes of the code. */
		if ((exit + 1) >> 8 * size || (size > 1 && !(parts->first_line >> 8 * (size - 1))))
			continue;
		for (struct cursor rest = safepoints_of(parts); cursor_left(&rest);
		     cursor_u8(&rest)) {
			struct cursor entry = rest;
			uint64_t end = cursor_uint(&entry, size);
			uint64_t number = cursor_uint(&entry, number_size);

			if (cursor_uint(&entry, size) != exit + 1 || number - 1 >= count ||
			    end - 1 >= exit)
				continue;
			call = (int64_t)end - 1;
			found++;
		}
	}
	return found == 1 ? call : -1;
}

static void mark_add(const struct function_parts *parts, uint64_t end, uint64_t exit,
		     struct code_marks *marks)
{
	if (exit < parts->details[PART_LINE_INDEX] && end <= UINT32_MAX)
		vector_push(marks, (struct code_mark){ .end = end, .exit = exit });
}

static void calls_mark(const struct function_parts *parts, struct code_marks *marks)
{
	struct cursor table = safepoints_of(parts), head = cursor_slice(&table, 16);
	uint32_t count, form;

	cursor_bytes(&head, parts->version >= FIRST_WITH_FRAME_SIZE ? 4 : 0);
	count = cursor_u32(&head);
	form = cursor_u32(&head);
	for (uint32_t i = 0; i < count && form & 1 && cursor_left(&table); i++) {
		size_t registers_size = form >> 1 & 7, offset_size = form >> 4 & 7;
		uint64_t end = cursor_uint(&table, offset_size);

		mark_add(parts, end, cursor_uint(&table, form >> 7 & 7) - 1, marks);
		cursor_bytes(&table, offset_size + 1 + registers_size);
	}
}

/* A jump backwards, from the end of a stretch of code that begins at @block and has no other jump.
 */
struct back_jump {
	uint32_t block;
	uint32_t end;
	uint32_t target;
};

struct back_jumps {
	VECTOR_FIELDS(struct back_jump);
};

static void instruction_decode(struct code_scan *scan, struct cursor code, uint32_t offset)
{
	/* The scan's addresses leave room for what a decoder reads before the first instruction. */
	scan->path.pc = CODE_LINE + offset;
	if (scan->path.pc + CODE_AHEAD > scan->buffer_start + CODE_BUFFER_SIZE || !offset) {
		code = cursor_at(code, offset);
		scan->buffer_start = scan->path.pc - CODE_BEHIND;
		memcpy(scan->buffer + CODE_BEHIND, code.position,
		       MIN(cursor_left(&code), CODE_BUFFER_SIZE - CODE_BEHIND));
	}
	code_decode(scan);
}

/* A check that fails jumps to its exit. */
static void checks_mark(const struct function_parts *parts, struct code_marks *marks,
			struct back_jumps *jumps)
{
	struct cursor code = parts->bytes[PART_CODE];
	uint32_t exits = parts->details[PART_EXITS], block = 0;
	struct code_scan scan = {};

	for (uint32_t offset = 0, end; offset < MIN(exits, cursor_left(&code)); offset = end) {
		const struct code_effect *effect = &scan.effect;
		uint32_t target;

		instruction_decode(&scan, code, offset);
		end = offset + (effect->length ?: 1);
		target = offset + effect->target;
		if (effect->flow == CODE_BRANCHES || effect->flow == CODE_JUMPS) {
			if (target >= exits && (target - exits) % EXIT_SIZE == 0)
				mark_add(parts, end, (target - exits) / EXIT_SIZE, marks);
			else if (target < offset && jumps->count < MAX_BACK_JUMPS)
				vector_push(jumps, (struct back_jump){ .block = block,
								       .end = end,
								       .target = target });
		}
		if (effect->flow != CODE_FALLS_THROUGH && effect->flow != CODE_BRANCHES &&
		    effect->flow != CODE_CALLS)
			block = end;
	}
}

static int mark_compare(const void *a, const void *b)
{
	return COMPARE(((const struct code_mark *)a)->end, ((const struct code_mark *)b)->end);
}

/* Keeps the marks in order. A place keeps the mark that it has. */
static void mark_insert(struct code_marks *marks, struct code_mark mark)
{
	size_t place = vector_upper_bound(marks, end, mark.end);

	if (place && marks->items[place - 1].end == mark.end)
		return;
	vector_push(marks, mark);
	memmove(marks->items + place + 1, marks->items + place,
		(marks->count - 1 - place) * sizeof(mark));
	marks->items[place] = mark;
}

/*
 * A loop may have no check at its start or its end. Both ends of a jump backwards are in the
 * function of the last mark before it. Slow paths come last, and jump back into the loops that they
 * serve.
 */
static void loops_mark(const struct back_jumps *jumps, struct code_marks *marks)
{
	for (size_t i = jumps->count; i-- && marks->count < MAX_LINE_ROWS;) {
		const struct back_jump *jump = &jumps->items[i];
		size_t count = vector_upper_bound(marks, end, jump->end);
		struct code_mark last = count ? marks->items[count - 1] : (struct code_mark){};

		if (last.end <= MAX(jump->block, jump->target))
			continue;
		mark_insert(marks, (struct code_mark){ .end = jump->end, .exit = last.exit });
		mark_insert(marks,
			    (struct code_mark){ .end = jump->target + 1, .exit = last.exit });
	}
}

void javascript_exit_marks(const struct function_parts *parts, struct code_marks *ret)
{
	_cleanup_(vector_freep) struct back_jumps jumps = {};

	calls_mark(parts, ret);
	checks_mark(parts, ret, &jumps);
	vector_sort(ret, mark_compare);
	loops_mark(&jumps, ret);
}

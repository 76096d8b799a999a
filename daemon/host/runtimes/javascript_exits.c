#include "daemon/host/runtimes/javascript_exits.h"

#define EXIT_SIZE 4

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

/* A check that fails jumps to its exit. Only x86-64's jumps are looked for. */
static void checks_mark(const struct function_parts *parts, struct code_marks *marks)
{
	uint64_t exits = parts->details[PART_EXITS], end = 6;

	for (struct cursor code = parts->bytes[PART_CODE];
	     !ARCH_HAS_LINK_REGISTER && end <= exits && cursor_left(&code);
	     cursor_u8(&code), end++) {
		struct cursor jump = code;
		uint64_t target;

		if ((cursor_uint(&jump, 2) & 0xf0ff) != 0x800f)
			continue;
		target = end + cursor_int(&jump, 4) - exits;
		if (target % EXIT_SIZE == 0)
			mark_add(parts, end, target / EXIT_SIZE, marks);
	}
}

static int mark_compare(const void *a, const void *b)
{
	return COMPARE(((const struct code_mark *)a)->end, ((const struct code_mark *)b)->end);
}

void javascript_exit_marks(const struct function_parts *parts, struct code_marks *ret)
{
	calls_mark(parts, ret);
	checks_mark(parts, ret);
	vector_sort(ret, mark_compare);
}

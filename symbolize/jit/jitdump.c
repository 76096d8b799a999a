/* Parses a jitdump file: a header, and records that each start with their kind, size and time. */
#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"
#include "symbolize/jit/jit_log.h"
#include "symbolize/jit/jit_scan.h"

#define MAGIC 0x4a695444
#define HEADER_SIZE 40
#define FLAG_PROCESSOR_CLOCK 1

#define RECORD_LOAD 0
#define RECORD_MOVE 1
#define PREFIX_SIZE 16
#define LOAD_SIZE 56
#define MOVE_SIZE 64

struct record {
	uint32_t kind;
	uint32_t size;
	uint64_t index;
	struct jit_entry entry;
};

/* A query whose code was moved, and so has the name of an earlier record. */
struct move {
	uint64_t index;
	size_t query;
};

/* Returns false if the record is incomplete or malformed. */
static bool record_read(struct jit_scan *scan, uint64_t position, struct record *ret)
{
	struct cursor data = jit_scan_bytes(scan, position, MOVE_SIZE);
	struct record record = {};

	record.kind = cursor_u32(&data);
	record.size = cursor_u32(&data);
	record.entry.moment = cursor_u64(&data);
	if (data.failed || record.size < PREFIX_SIZE || record.size > scan->size - position)
		return false;
	if ((record.kind == RECORD_LOAD && record.size > LOAD_SIZE) ||
	    (record.kind == RECORD_MOVE && record.size >= MOVE_SIZE)) {
		/* The pid, the tid and the virtual address; and where it was moved from. */
		cursor_bytes(&data, record.kind == RECORD_LOAD ? 16 : 24);
		record.entry.start = cursor_u64(&data);
		record.entry.size = cursor_u64(&data);
		record.index = cursor_u64(&data);
		if (record.kind == RECORD_LOAD)
			record.entry.name = (struct jit_name){ .position = position + LOAD_SIZE,
							       .length = record.size - LOAD_SIZE };
		else
			record.entry.name.moved = record.index + 1;
	}
	*ret = record;
	return true;
}

static int move_compare(const void *a, const void *b)
{
	return COMPARE(((const struct move *)a)->index, ((const struct move *)b)->index);
}

static void moves_resolve(struct jit_scan *scan, uint64_t position)
{
	_cleanup_(vector_freep) VECTOR(struct move) moves = {};
	struct record record;

	for (size_t i = 0; i < scan->queries->count; i++)
		if (scan->found[i].moved)
			vector_push(&moves, (struct move){ scan->found[i].moved - 1, i });
	vector_sort(&moves, move_compare);
	for (; moves.count && record_read(scan, position, &record); position += record.size)
		for (size_t i = vector_upper_bound(&moves, index, record.index);
		     record.entry.name.position && i && moves.items[i - 1].index == record.index;
		     i--)
			scan->found[moves.items[i - 1].query] = record.entry.name;
}

void jitdump_scan(struct jit_scan *scan)
{
	struct cursor header = jit_scan_bytes(scan, 0, HEADER_SIZE);
	uint64_t *position = &scan->progress->position, flags;
	uint32_t magic = cursor_u32(&header), first;
	struct record record;

	cursor_u32(&header); /* the version */
	first = cursor_u32(&header);
	cursor_bytes(&header, 20); /* the machine, padding, the pid and the time */
	flags = cursor_u64(&header);
	if (header.failed || magic != MAGIC || first < HEADER_SIZE || first > scan->size)
		return;
	for (*position = MAX(*position, first); record_read(scan, *position, &record);
	     *position += record.size) {
		/* If the file's clock is not that of the samples, the newest entry wins. */
		if (flags & FLAG_PROCESSOR_CLOCK || record.entry.moment > scan->now)
			record.entry.moment = 0;
		jit_scan_offer(scan, &record.entry);
	}
	moves_resolve(scan, first);
}

uint64_t jit_dump_pid(const char *path)
{
	const char *number = text_after(text_base_name(path), "jit-");
	char *rest = NULL;
	uint64_t pid = number ? strtoull(number, &rest, 10) : 0;

	return rest && text_equal(rest, ".dump") ? pid : 0;
}

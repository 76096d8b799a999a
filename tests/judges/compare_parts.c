/*
 * compare_parts FILE COUNT: reads the rules at COUNT seeded addresses in parts, and compares them
 * with the whole table's. Prints how many the whole table has a rule for, how many of those differ,
 * and how many were left unread.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "symbolize/unwind/table.h"
#include "tests/support/loaded.h"

#define PAGES 65536
#define BATCH 20

struct totals {
	size_t known;
	size_t different;
	size_t unread;
};

static void batch_compare(struct loaded *loaded, const struct arena *arena,
			  const struct u64_vector *addresses, struct totals *totals)
{
	const struct code_segment *segment = &loaded->facts.segments[0];
	_cleanup_(unwind_table_deinit) struct unwind_table part = {};

	unwind_table_build_part(&loaded->elf, &loaded->facts, addresses, &part);
	vector_foreach(address, addresses) {
		uint64_t offset = *address - segment->address + segment->offset;
		struct unwind_rule right = arena_rule(arena, &loaded->region, offset);
		size_t row = vector_upper_bound(&part.rows, offset, offset) - 1;
		const struct unwind_rule *found = &part.rules.items[part.rows.items[row].rule];

		if (rule_is_unread(found)) {
			totals->unread++;
			fprintf(stderr, "%#lx: unread\n", *address);
		}
		if ((right.kind == RULE_STOP && !right.offset) || right.kind == RULE_FRAME_POINTER)
			continue;
		totals->known++;
		if (memcmp(found, &right, sizeof(right)) == 0)
			continue;
		totals->different++;
		fprintf(stderr, "%#lx: kind %d and offset %d, not %d and %d\n", *address,
			found->kind, found->offset, right.kind, right.offset);
	}
}

int main(int count, char **arguments)
{
	_cleanup_(closep) int fd = count == 3 ? open(arguments[1], O_RDONLY | O_CLOEXEC) : -1;
	struct arena *arena = test_arena_create(PAGES);
	struct totals totals = {};
	unsigned short seed[3] = { 1 };
	struct loaded loaded;
	bool is_open = loaded_open(&loaded, arena, fd);

	for (long left = is_open ? strtol(arguments[2], NULL, 10) : 0; left > 0; left -= BATCH) {
		const struct code_segment *segment = &loaded.facts.segments[0];
		_cleanup_(vector_freep) struct u64_vector addresses = {};

		while (addresses.count < BATCH)
			vector_push(&addresses, segment->address + nrand48(seed) % segment->size);
		u64_vector_sort_unique(&addresses);
		batch_compare(&loaded, arena, &addresses, &totals);
	}
	printf("%zu %zu %zu\n", totals.known, totals.different, totals.unread);
	loaded_close(&loaded, arena);
	test_arena_destroy(arena);
	return !is_open;
}

/*
 * table FILE: makes its unwind table as the daemon does, sandbox included, and stores it. Prints
 * the rows, the bytes of pages and rules, and the nanoseconds.
 */
#include <fcntl.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/macros.h"
#include "base/text.h"
#include "daemon/inspect/opener.h"
#include "symbolize/sandbox/reader.h"
#include "tests/support/loaded.h"

#define PAGES 65536

static int table_time(struct helper *helper, const struct open_file *file, struct arena *arena)
{
	struct table_request request = { .file = *file,
					 .max_rows = arena_max_rows(arena),
					 .is_whole = true };
	struct unwind_table table = {};
	struct file_facts facts = {};
	uint64_t start = clock_now();
	struct tree tree = {};
	int err = reader_read_table(helper, &request, &facts, &table) ?:
			  arena_store_table(arena, &table, &tree);

	printf("%zu %zu %lu\n", table.rows.count,
	       tree.pages.count * TABLE_PAGE_SIZE + tree.rules.count * sizeof(struct unwind_rule),
	       clock_now() - start);
	arena_release(arena, &tree);
	unwind_table_deinit(&table);
	return err;
}

int main(int count, char **arguments)
{
	struct helper helper;
	struct open_file file;
	struct arena *arena;
	int err;

	if (text_equal(arguments[0], HELPER_NAME))
		return helper_main();
	file.fd = count == 2 ? open(arguments[1], O_RDONLY | O_CLOEXEC) : -1;
	if (file_id_read(file.fd, &file.id, NULL) || helper_start(&helper, 512 * MIB))
		return 2;
	arena = test_arena_create(PAGES);
	err = table_time(&helper, &file, arena);
	test_arena_destroy(arena);
	helper_stop(&helper);
	return err != 0;
}

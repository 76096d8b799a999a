#include "daemon/query/rollup_process.h"

#include "base/io.h"
#include "base/text.h"
#include "daemon/query/confine.h"
#include "daemon/query/query.h"
#include "daemon/store/history_merge.h"

/* Reading a file takes as much as the merge, and vectors have room to grow. */
#define MEMORY_DIVISOR 3

int rollup_process_main(int count, char **arguments)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	uint64_t memory_limit, size_limit;
	struct rollup_file rollup;

	if (count != 4 || !rollup_name_parse(arguments[1], &rollup) ||
	    !text_to_u64(arguments[2], &memory_limit) || !text_to_u64(arguments[3], &size_limit) ||
	    confine(ROLLUP_PROCESS_NAME, memory_limit, size_limit))
		return EXIT_FAILURE;
	query_tune_allocator();
	if (history_roll_up(STDIN_FILENO, &rollup, memory_limit / MEMORY_DIVISOR, &bytes) ||
	    bytes.count > size_limit)
		return EXIT_FAILURE;
	return io_write_all(STDOUT_FILENO, bytes.items, bytes.count) || fdatasync(STDOUT_FILENO) ?
		       ROLLUP_NOT_WRITTEN :
		       0;
}

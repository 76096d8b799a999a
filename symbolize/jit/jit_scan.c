#include "symbolize/jit/jit_scan.h"

#include <unistd.h>

/* The file is read and not mapped, since its writer may truncate it. */
struct cursor jit_scan_bytes(struct jit_scan *scan, uint64_t position, size_t wanted)
{
	uint64_t left = scan->size - MIN(position, scan->size);

	if (position < scan->buffer_start ||
	    position + MIN(wanted, left) > scan->buffer_start + scan->buffer_size) {
		ssize_t count =
			pread(scan->fd, scan->buffer, MIN(left, JIT_BUFFER_SIZE), (off_t)position);

		scan->buffer_start = position;
		scan->buffer_size = MAX(count, 0);
	}
	return cursor_at(cursor_over(scan->buffer, scan->buffer_size),
			 position - scan->buffer_start);
}

/* A perf map's writer may lag, so code with no entry by its moment takes the first that follows. */
void jit_scan_offer(struct jit_scan *scan, const struct jit_entry *entry)
{
	struct jit_queries *queries = scan->queries;
	size_t end;

	if (!entry->size || entry->start + entry->size < entry->start)
		return;
	scan->progress->latest = MAX(scan->progress->latest, entry->moment);
	end = boundary_note(queries, entry->start + entry->size);
	for (size_t i = boundary_note(queries, entry->start); i < end; i++) {
		struct jit_query *query = &queries->items[i];
		bool is_first = !query->is_named && !scan->found[i].position;

		query->is_stale = entry->moment > query->moment &&
				  !(is_first && scan->progress->format == JIT_PERF_MAP);
		if (query->is_stale)
			continue;
		query->is_named = false;
		scan->found[i] = entry->name;
	}
}

#include "symbolize/jit/jit_log.h"

#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "symbolize/jit/jit_scan.h"

#define CHECKED_SIZE 4096

static uint32_t checksum_before(struct jit_scan *scan, uint64_t position)
{
	size_t size = MIN(position, CHECKED_SIZE);
	struct cursor data = jit_scan_bytes(scan, position - size, size);
	const uint8_t *bytes = cursor_bytes(&data, size);

	return bytes ? crc32(0, bytes, size) : 0;
}

static void restart(struct jit_scan *scan)
{
	*scan->progress = (struct jit_progress){ .format = scan->progress->format };
	vector_foreach(query, scan->queries)
		*query = (struct jit_query){ .spot = { .address = query->spot.address,
						       .high = UINT64_MAX },
					     .moment = query->moment };
}

static void name_add(struct jit_scan *scan, size_t index, struct name_list *names)
{
	const struct jit_name *found = &scan->found[index];
	const char *suffix = found->is_unverified ? JIT_UNVERIFIED : "";
	size_t length = MIN(found->length, MAX_NAME_LENGTH - strlen(suffix));
	char name[MAX_NAME_LENGTH + 1] = "";

	if (!found->position || pread(scan->fd, name, length, (off_t)found->position) <= 0 ||
	    !*name)
		return;
	memcpy(name + strlen(name), suffix, strlen(suffix) + 1);
	name_list_add_range(names, index, index + 1, 0);
	name_list_add_frame(names, &(struct source_frame){ .name = name, .symbol = name });
}

void jit_log_scan(int fd, uint64_t size, uint64_t now, struct jit_progress *progress,
		  struct jit_queries *queries, struct name_list *names)
{
	struct jit_scan scan = { .fd = fd,
				 .size = size,
				 .now = now,
				 .buffer = xreallocarray(NULL, 1, JIT_BUFFER_SIZE),
				 .progress = progress,
				 .queries = queries,
				 .found = xcalloc(queries->count, sizeof(struct jit_name)) };

	if (!progress->position || progress->position > size ||
	    progress->checksum != checksum_before(&scan, progress->position))
		restart(&scan);
	if (progress->format == JIT_DUMP)
		jitdump_scan(&scan);
	else
		perf_map_scan(&scan);
	progress->checksum = checksum_before(&scan, progress->position);
	boundaries_spread(queries);
	for (size_t i = 0; i < queries->count; i++)
		name_add(&scan, i, names);
	free(scan.buffer);
	free(scan.found);
}

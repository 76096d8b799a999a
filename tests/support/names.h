#pragma once

#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "symbolize/name_list.h"

/* Whether the daemon would accept @list from the reader. */
static inline bool name_list_survives_encoding(const struct name_list *list)
{
	_cleanup_(name_list_deinit) struct name_list copy = {};
	_cleanup_(vector_freep) struct buffer bytes = {};

	name_list_encode(list, &bytes);
	return name_list_decode(cursor_over(bytes.items, bytes.count), &copy) &&
	       copy.ranges.count == list->ranges.count;
}

/* The innermost name at @offset, or "". */
static inline const char *name_at(const struct name_list *list, uint64_t offset)
{
	const struct name_range *range = name_list_find(list, offset);

	return range && range->depth ? name_list_frame(list, range, 0).name : "";
}

static inline int memory_file(const void *data, size_t size)
{
	int fd = memfd_create("test", 0);

	if (io_write_all(fd, data, size) || lseek(fd, 0, SEEK_SET))
		abort();
	return fd;
}

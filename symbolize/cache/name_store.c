#include "symbolize/cache/name_store.h"

#include <errno.h>
#include <fcntl.h>

#include "base/cleanup.h"

/*
 * This many ranges on each side of a hit are loaded too, since they are likely to be needed next.
 */
#define NEARBY_RANGES 64

/* Another release may name the same code better. The number is that of this layout. */
static const struct cache_format format = { .magic = "lsprofd names 1 " VERSION,
					    .extension = "names",
					    .max_size = 8 * MIB };

static bool ranges_pick(const struct buffer *body, struct u64_vector *offsets,
			struct name_list *found)
{
	_cleanup_(name_list_deinit) struct name_list picked = {};
	size_t kept = 0;

	if (!name_list_decode_near(cursor_over(body->items, body->count), offsets, NEARBY_RANGES,
				   &picked))
		return false;
	if (!picked.ranges.count)
		return true;
	vector_foreach(offset, offsets)
		if (!name_list_find(&picked, *offset))
			offsets->items[kept++] = *offset;
	offsets->count = kept;
	name_list_merge(found, &picked);
	return true;
}

int name_records_read(int fd, const struct cache_key *key, struct u64_vector *offsets,
		      struct name_list *found)
{
	_cleanup_(vector_freep) struct buffer body = {};

	while (offsets->count) {
		off_t position = lseek(fd, 0, SEEK_CUR);

		if (!cache_record_read(fd, &format, key, &body) ||
		    !ranges_pick(&body, offsets, found))
			return cache_records_cut(fd, position);
	}
	return 0;
}

void name_record_make(const struct cache_key *key, const struct name_list *list, struct buffer *out)
{
	_cleanup_(vector_freep) struct buffer body = {};

	name_list_encode(list, &body);
	cache_record_make(&format, key, &body, out);
}

bool name_store_load(struct cache_folder *folder, const struct cache_key *key,
		     struct u64_vector *offsets, struct name_list *found)
{
	_cleanup_(closep) int fd = cache_records_open(folder, &format, key, 0);

	if (fd >= 0)
		name_records_read(fd, key, offsets, found);
	return fd != -ENOENT;
}

int name_store_append(struct cache_folder *folder, const struct cache_key *key,
		      const struct name_list *list)
{
	_cleanup_(vector_freep) struct buffer body = {};

	name_list_encode(list, &body);
	return cache_record_append(folder, &format, key, &body, O_CREAT);
}

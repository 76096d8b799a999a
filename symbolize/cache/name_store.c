#include "symbolize/cache/name_store.h"

#include <errno.h>
#include <fcntl.h>

#include "base/cleanup.h"
#include "base/ranges.h"

/*
 * This many ranges on each side of a hit are loaded too, since they are likely to be needed next.
 */
#define NEARBY_RANGES 64

/*
 * A record's body begins with the offsets that it spans, so most are passed over unread. It ends at
 * so many ranges, or at a gap once it has the fewer.
 */
#define MOST_RECORD_RANGES 512
#define FEWEST_RECORD_RANGES 32
#define RECORD_GAP (16 * KIB)

/* Another release may name the same code better. The number is that of this layout. */
static const struct cache_format format = { .magic = "lsprofd names 2 " VERSION,
					    .extension = "names",
					    .max_size = 8 * MIB };

static bool ranges_pick(const struct buffer *body, struct u64_vector *offsets,
			struct name_list *found)
{
	_cleanup_(name_list_deinit) struct name_list picked = {};
	struct cursor list = cursor_over(body->items, body->count);
	size_t kept = 0;

	cursor_bytes(&list, sizeof(struct range));
	if (!name_list_decode_near(list, offsets, NEARBY_RANGES, &picked))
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

static bool span_holds_any(struct range span, const struct u64_vector *offsets)
{
	size_t below = u64_vector_upper_bound(offsets, span.end - 1);

	return below && offsets->items[below - 1] >= span.first;
}

int name_records_read(int fd, const struct cache_key *key, struct u64_vector *offsets,
		      struct name_list *found)
{
	_cleanup_(vector_freep) struct buffer body = {};
	off_t size = lseek(fd, 0, SEEK_END);

	for (off_t position = 0, next; offsets->count; position = next) {
		struct range span;

		next = cache_record_peek(fd, &format, key, position, &span, sizeof(span));
		if (!next || next > size)
			return cache_records_cut(fd, position);
		if (!span_holds_any(span, offsets))
			continue;
		if (lseek(fd, position, SEEK_SET) < 0 ||
		    !cache_record_read(fd, &format, key, &body) ||
		    !ranges_pick(&body, offsets, found))
			return cache_records_cut(fd, position);
	}
	return 0;
}

static bool record_ends_before(const struct name_list *part, const struct name_range *next)
{
	return part->ranges.count == MOST_RECORD_RANGES ||
	       (part->ranges.count >= FEWEST_RECORD_RANGES &&
		next->start - vector_last(&part->ranges)->end > RECORD_GAP);
}

void name_records_make(const struct cache_key *key, const struct name_list *list,
		       struct buffer *out)
{
	for (size_t next = 0; next < list->ranges.count;) {
		_cleanup_(name_list_deinit) struct name_list part = {};
		_cleanup_(vector_freep) struct buffer body = {};
		struct range span = { .first = list->ranges.items[next].start };

		do
			name_list_copy_range(&part, list, &list->ranges.items[next++]);
		while (next < list->ranges.count &&
		       !record_ends_before(&part, &list->ranges.items[next]));
		span.end = vector_last(&part.ranges)->end;
		buffer_append(&body, &span, sizeof(span));
		name_list_encode(&part, &body);
		cache_record_make(&format, key, &body, out);
	}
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
	_cleanup_(vector_freep) struct buffer records = {};

	name_records_make(key, list, &records);
	return cache_records_append(folder, &format, key, &records, O_CREAT);
}

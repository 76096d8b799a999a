#include "symbolize/cache/name_store.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/file.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

/* Another release may name the same code better. The number is that of this layout. */
#define MAGIC "lsprofd names 1 " VERSION

/*
 * This many ranges on each side of a hit are loaded too, since they are likely to be needed next.
 */
#define NEARBY_RANGES 64

struct record_header {
	char magic[32];
	struct name_key key;
	uint32_t size;
	uint32_t checksum;
};

char *name_key_file(const struct name_key *key, const char *extension)
{
	return xasprintf("%lx-%lx-%08x.%s", key->id.device, key->id.inode,
			 libdeflate_crc32(0, key, sizeof(*key)), extension);
}

static int store_open(struct cache_folder *folder, const struct name_key *key, int flags)
{
	_cleanup_(freep) char *name = name_key_file(key, "names");
	_cleanup_(closep) int fd = cache_folder_open(folder, name, O_RDWR | O_APPEND | flags);

	/* The file may be locked by another thread, or by a snapshot that has been stopped. */
	for (int tries = 0; fd >= 0 && flock(fd, LOCK_EX | LOCK_NB); tries++) {
		if (tries == 100)
			return -EWOULDBLOCK;
		usleep(2000);
	}
	return take_fd(&fd);
}

static struct record_header header_make(const struct name_key *key, const uint8_t *body,
					size_t size)
{
	return (struct record_header){
		.magic = MAGIC,
		.key = *key,
		.size = size,
		.checksum = libdeflate_crc32(0, body, size),
	};
}

/* Returns false unless a whole record is next. */
static bool record_read(int fd, const struct name_key *key, struct buffer *body)
{
	struct record_header header, expected;

	if (io_read_all(fd, &header, sizeof(header)) || header.size > NAME_STORE_MAX_SIZE)
		return false;
	vector_reserve(body, header.size);
	body->count = header.size;
	if (io_read_all(fd, body->items, header.size))
		return false;
	expected = header_make(key, body->items, header.size);
	return memcmp(&header, &expected, sizeof(header)) == 0;
}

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

int name_records_read(int fd, const struct name_key *key, struct u64_vector *offsets,
		      struct name_list *found)
{
	_cleanup_(vector_freep) struct buffer body = {};

	for (size_t position = 0; offsets->count && position < NAME_STORE_MAX_SIZE;
	     position += sizeof(struct record_header) + body.count)
		if (!record_read(fd, key, &body) || !ranges_pick(&body, offsets, found))
			return lseek(fd, 0, SEEK_END) > (off_t)position &&
					       ftruncate(fd, (off_t)position) ?
				       -errno :
				       0;
	return 0;
}

void name_record_make(const struct name_key *key, const struct name_list *list, struct buffer *out)
{
	_cleanup_(vector_freep) struct buffer body = {};
	struct record_header header;

	name_list_encode(list, &body);
	header = header_make(key, body.items, body.count);
	buffer_append(out, &header, sizeof(header));
	buffer_append(out, body.items, body.count);
}

bool name_store_load(struct cache_folder *folder, const struct name_key *key,
		     struct u64_vector *offsets, struct name_list *found)
{
	_cleanup_(closep) int fd = store_open(folder, key, 0);

	if (fd >= 0)
		name_records_read(fd, key, offsets, found);
	return fd != -ENOENT;
}

int name_store_append(struct cache_folder *folder, const struct name_key *key,
		      const struct name_list *list)
{
	_cleanup_(vector_freep) struct buffer record = {};
	_cleanup_(closep) int fd = -1;

	name_record_make(key, list, &record);
	if (record.count > NAME_STORE_MAX_SIZE || !cache_folder_make_room(folder, record.count))
		return 0;
	fd = store_open(folder, key, O_CREAT);
	if (fd < 0)
		return fd == -EWOULDBLOCK ? 0 : fd;
	if (lseek(fd, 0, SEEK_END) + record.count > NAME_STORE_MAX_SIZE && ftruncate(fd, 0))
		return -errno;
	return io_write_all(fd, record.items, record.count);
}

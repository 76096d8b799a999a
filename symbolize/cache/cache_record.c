#include "symbolize/cache/cache_record.h"

#include <errno.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <sys/file.h>
#include <sys/uio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

struct record_header {
	char magic[32];
	struct cache_key key;
	uint32_t size;
	uint32_t checksum;
};

char *cache_key_file(const struct cache_key *key, const char *extension)
{
	return xasprintf("%lx-%lx-%08x.%s", key->id.device, key->id.inode,
			 libdeflate_crc32(0, key, sizeof(*key)), extension);
}

int cache_records_open(struct cache_folder *folder, const struct cache_format *format,
		       const struct cache_key *key, int flags)
{
	_cleanup_(freep) char *name = cache_key_file(key, format->extension);
	_cleanup_(closep) int fd = cache_folder_open(folder, name, O_RDWR | O_APPEND | flags);

	/* The file may be locked by another thread, or by a snapshot that has been stopped. */
	for (int tries = 0; fd >= 0 && flock(fd, LOCK_EX | LOCK_NB); tries++) {
		if (tries == 100)
			return -EWOULDBLOCK;
		usleep(2000);
	}
	return take_fd(&fd);
}

static struct record_header header_make(const struct cache_format *format,
					const struct cache_key *key, const struct buffer *body)
{
	struct record_header header = { .key = *key,
					.size = body->count,
					.checksum = libdeflate_crc32(0, body->items, body->count) };

	memcpy(header.magic, format->magic, sizeof(header.magic));
	return header;
}

bool cache_record_read(int fd, const struct cache_format *format, const struct cache_key *key,
		       struct buffer *body)
{
	struct record_header header, expected;

	if (io_read_all(fd, &header, sizeof(header)) ||
	    lseek(fd, 0, SEEK_CUR) + (uint64_t)header.size > format->max_size)
		return false;
	vector_reserve(body, header.size);
	body->count = header.size;
	if (io_read_all(fd, body->items, header.size))
		return false;
	expected = header_make(format, key, body);
	return memcmp(&header, &expected, sizeof(header)) == 0;
}

off_t cache_record_peek(int fd, const struct cache_format *format, const struct cache_key *key,
			off_t position, void *start, size_t size)
{
	struct record_header header;
	struct iovec parts[] = { { &header, sizeof(header) }, { start, size } };

	if (preadv(fd, parts, ARRAY_SIZE(parts), position) != (ssize_t)(sizeof(header) + size) ||
	    header.size < size || memcmp(header.magic, format->magic, sizeof(header.magic)) != 0 ||
	    memcmp(&header.key, key, sizeof(*key)) != 0)
		return 0;
	return position + (off_t)sizeof(header) + header.size;
}

int cache_records_cut(int fd, off_t position)
{
	return lseek(fd, 0, SEEK_END) > position && ftruncate(fd, position) ? -errno : 0;
}

void cache_record_make(const struct cache_format *format, const struct cache_key *key,
		       const struct buffer *body, struct buffer *out)
{
	struct record_header header = header_make(format, key, body);

	buffer_append(out, &header, sizeof(header));
	buffer_append(out, body->items, body->count);
}

/* Writes @head and then @rest, which are whole records together. */
static int bytes_append(struct cache_folder *folder, const struct cache_format *format,
			const struct cache_key *key, struct iovec head, const struct buffer *rest,
			int flags)
{
	size_t size = head.iov_len + rest->count;
	int err = size > format->max_size ? -EFBIG : cache_folder_make_room(folder, size);
	_cleanup_(closep) int fd = -1;

	if (err)
		return err == -EFBIG ? 0 : err;
	fd = cache_records_open(folder, format, key, flags & O_CREAT);
	if (fd < 0)
		return fd == -EWOULDBLOCK || (fd == -ENOENT && !(flags & O_CREAT)) ? 0 : fd;
	if ((flags & O_TRUNC || lseek(fd, 0, SEEK_END) + size > format->max_size) &&
	    ftruncate(fd, 0))
		return -errno;
	return io_write_all(fd, head.iov_base, head.iov_len) ?:
		       io_write_all(fd, rest->items, rest->count);
}

int cache_record_append(struct cache_folder *folder, const struct cache_format *format,
			const struct cache_key *key, const struct buffer *body, int flags)
{
	struct record_header header = header_make(format, key, body);

	return bytes_append(folder, format, key, (struct iovec){ &header, sizeof(header) }, body,
			    flags);
}

int cache_records_append(struct cache_folder *folder, const struct cache_format *format,
			 const struct cache_key *key, const struct buffer *records, int flags)
{
	return bytes_append(folder, format, key, (struct iovec){}, records, flags);
}

#include "proto/formats/gzip.h"

#include <errno.h>
#include <libdeflate.h>
#include <zlib.h>

#include "base/alloc.h"

#define WINDOW_BITS (15 + 16)
#define STEP (64 * KIB)

/* RFC 1952 */
#define FLAGS_OFFSET 3
#define FLAG_EXTRA 4
#define HEADER_SIZE 10
#define MAX_RATIO 1032

struct compressor {
	z_stream stream;
	FILE *out;
};

static void *zlib_allocate(void *opaque, unsigned int count, unsigned int size)
{
	(void)opaque;
	return xreallocarray(NULL, count, size);
}

static void compress_some(struct compressor *compressor, const char *data, size_t size, int mode)
{
	z_stream *stream = &compressor->stream;
	uint8_t block[16 * KIB];

	stream->next_in = (uint8_t *)data;
	stream->avail_in = size;
	do {
		stream->next_out = block;
		stream->avail_out = sizeof(block);
		deflate(stream, mode);
		fwrite(block, 1, sizeof(block) - stream->avail_out, compressor->out);
	} while (!stream->avail_out);
	stream->next_out = NULL;
}

static ssize_t compressor_write(void *cookie, const char *data, size_t size)
{
	compress_some(cookie, data, size, Z_NO_FLUSH);
	return (ssize_t)size;
}

static int compressor_close(void *cookie)
{
	struct compressor *compressor = cookie;

	compress_some(compressor, NULL, 0, Z_FINISH);
	deflateEnd(&compressor->stream);
	free(compressor);
	return 0;
}

FILE *gzip_open(FILE *out)
{
	struct compressor *compressor = NEW(struct compressor);

	*compressor = (struct compressor){ .stream.zalloc = zlib_allocate, .out = out };
	deflateInit2(&compressor->stream, Z_BEST_SPEED, Z_DEFLATED, WINDOW_BITS, 8,
		     Z_DEFAULT_STRATEGY);
	return xfopencookie(
		compressor, "w",
		(cookie_io_functions_t){ .write = compressor_write, .close = compressor_close });
}

struct buffer gzip_compress(const struct buffer *plain)
{
	struct libdeflate_compressor *state = xchecked(libdeflate_alloc_compressor(1));
	size_t size = libdeflate_gzip_compress_bound(state, plain->count);
	uint8_t *bytes = xreallocarray(NULL, 1, size);

	size = libdeflate_gzip_compress(state, plain->items, plain->count, bytes, size);
	libdeflate_free_compressor(state);
	return (struct buffer){ .items = xreallocarray(bytes, 1, size),
				.count = size,
				.capacity = size };
}

bool gzip_is(const struct buffer *file)
{
	return file->count > 2 && memcmp(file->items, "\x1f\x8b", 2) == 0;
}

/* The usual file is one member, which ends with its true size. Returns false for any other. */
static bool member_read(const struct buffer *file, size_t limit, struct buffer *out)
{
	struct cursor end =
		cursor_at(cursor_over(file->items, file->count), file->count - sizeof(uint32_t));
	size_t size = cursor_u32(&end), used = 0;
	struct libdeflate_decompressor *state;
	bool is_whole;

	if (out->count + size > limit || size > MAX_RATIO * file->count)
		return false;
	vector_reserve(out, out->count + size);
	state = xchecked(libdeflate_alloc_decompressor());
	is_whole = libdeflate_gzip_decompress_ex(state, file->items, file->count,
						 out->items + out->count, size, &used,
						 NULL) == LIBDEFLATE_SUCCESS &&
		   used == file->count;
	libdeflate_free_decompressor(state);
	out->count += is_whole ? size : 0;
	return is_whole;
}

int gzip_read(const struct buffer *file, size_t limit, struct buffer *out)
{
	z_stream stream = { .next_in = file->items,
			    .avail_in = file->count,
			    .zalloc = zlib_allocate };
	int result;

	if (file->count > UINT32_MAX)
		return -EFBIG;
	if (member_read(file, limit, out))
		return 0;
	result = inflateInit2(&stream, WINDOW_BITS);
	while (result == Z_OK && out->count <= limit) {
		vector_reserve(out, out->count + STEP);
		stream.next_out = out->items + out->count;
		stream.avail_out = STEP;
		result = inflate(&stream, Z_NO_FLUSH);
		out->count += STEP - stream.avail_out;
		if (result == Z_STREAM_END && stream.avail_in)
			result = inflateReset(&stream);
	}
	inflateEnd(&stream);
	if (out->count > limit)
		return -EFBIG;
	return result == Z_STREAM_END ? 0 : -EBADMSG;
}

static void bytes_insert(struct buffer *file, size_t at, const void *bytes, size_t size)
{
	vector_reserve(file, file->count + size);
	memmove(file->items + at + size, file->items + at, file->count - at);
	if (size)
		memcpy(file->items + at, bytes, size);
	file->count += size;
}

void gzip_add_note(struct buffer *file, enum gzip_note id, const struct buffer *note)
{
	const uint16_t head[] = { id, note->count };
	uint16_t extra_size = 0;
	size_t end;

	if (!(file->items[FLAGS_OFFSET] & FLAG_EXTRA))
		bytes_insert(file, HEADER_SIZE, &extra_size, sizeof(extra_size));
	file->items[FLAGS_OFFSET] |= FLAG_EXTRA;
	memcpy(&extra_size, file->items + HEADER_SIZE, sizeof(extra_size));
	end = HEADER_SIZE + sizeof(extra_size) + extra_size;
	bytes_insert(file, end, head, sizeof(head));
	bytes_insert(file, end + sizeof(head), note->items, note->count);
	extra_size += sizeof(head) + note->count;
	memcpy(file->items + HEADER_SIZE, &extra_size, sizeof(extra_size));
}

struct cursor gzip_find_note(const void *head, size_t size, enum gzip_note id)
{
	struct cursor file = cursor_over(head, size), extra;
	const uint8_t *header = cursor_bytes(&file, HEADER_SIZE);

	if (!header || memcmp(header, "\x1f\x8b", 2) != 0 || !(header[FLAGS_OFFSET] & FLAG_EXTRA))
		return cursor_over(NULL, 0);
	extra = cursor_slice(&file, cursor_uint(&file, 2));
	while (cursor_left(&extra) && !extra.failed) {
		uint64_t found = cursor_uint(&extra, 2);
		struct cursor note = cursor_slice(&extra, cursor_uint(&extra, 2));

		if (found == id)
			return note;
	}
	return cursor_over(NULL, 0);
}

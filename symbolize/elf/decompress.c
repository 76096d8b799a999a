#include "symbolize/elf/decompress.h"

#include <errno.h>
#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

#include "base/macros.h"
#include "base/vector.h"

/* xz holds only a symbol table. */
#define MAX_XZ_SIZE (128 * MIB)

/* zlib cannot do better than 1,032 to 1, and no real section does. */
#define MAX_RATIO 1100

static uint8_t *refuse(void *bytes, int error)
{
	free(bytes);
	errno = error;
	return NULL;
}

static uint8_t *xz_decompress(struct cursor data, uint64_t *size)
{
	lzma_stream stream = { .next_in = data.position, .avail_in = cursor_left(&data) };
	lzma_ret result = lzma_stream_decoder(&stream, MAX_XZ_SIZE, 0);
	struct buffer out = {};

	while (result == LZMA_OK && out.count < MAX_XZ_SIZE) {
		vector_reserve(&out, out.count + 64 * KIB);
		stream.next_out = out.items + out.count;
		stream.avail_out = 64 * KIB;
		result = lzma_code(&stream, LZMA_FINISH);
		out.count = stream.total_out;
	}
	lzma_end(&stream);
	*size = out.count;
	return result == LZMA_STREAM_END ? out.items : refuse(out.items, EINVAL);
}

/*
 * Most of the time for a batch of names goes here, so it uses libdeflate, which is faster than
 * zlib.
 */
static bool inflate_whole(struct cursor data, uint8_t *bytes, size_t size)
{
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
	bool is_done = state && libdeflate_zlib_decompress(state, data.position, cursor_left(&data),
							   bytes, size, NULL) == LIBDEFLATE_SUCCESS;

	libdeflate_free_decompressor(state);
	return is_done;
}

uint8_t *decompress(enum compression compression, struct cursor data, uint64_t *size)
{
	size_t made = *size;
	uint8_t *bytes;

	if (data.failed || *size / MAX_RATIO > cursor_left(&data))
		return refuse(NULL, EINVAL);
	if (compression == COMPRESSION_XZ)
		return xz_decompress(data, size);
	bytes = *size <= MAX_DECOMPRESSED_SIZE ? malloc(MAX(*size, 1)) : NULL;
	if (!bytes)
		return refuse(NULL, ENOMEM);
	if (compression == COMPRESSION_ZSTD)
		made = ZSTD_decompress(bytes, *size, data.position, cursor_left(&data));
	else if (compression != COMPRESSION_ZLIB || !inflate_whole(data, bytes, *size))
		return refuse(bytes, EINVAL);
	return made == *size ? bytes : refuse(bytes, EINVAL);
}

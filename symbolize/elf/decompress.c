#include "symbolize/elf/decompress.h"

#include <errno.h>
#include <lzma.h>
#include <zlib.h>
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

uint8_t *decompress(enum compression compression, struct cursor data, uint64_t *size)
{
	uLongf made = *size;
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
	else if (compression != COMPRESSION_ZLIB ||
		 uncompress(bytes, &made, data.position, cursor_left(&data)) != Z_OK)
		return refuse(bytes, EINVAL);
	return made == *size ? bytes : refuse(bytes, EINVAL);
}

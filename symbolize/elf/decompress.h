/* Decompresses an ELF section. The input is untrusted. */
#pragma once

#include "base/cursor.h"

#define MAX_DECOMPRESSED_SIZE (4UL << 30)

/* The first two have the numbers of an ELF compression header. */
enum compression {
	COMPRESSION_ZLIB = 1,
	COMPRESSION_ZSTD = 2,
	COMPRESSION_XZ = -1,
};

/*
 * *@size is what the data claims to hold; xz needs no claim, and sets it. Returns new memory, or
 * NULL with errno ENOMEM if it is too large and EINVAL if it is corrupt.
 */
uint8_t *decompress(enum compression compression, struct cursor data, uint64_t *size);

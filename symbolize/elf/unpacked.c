#include "symbolize/elf/unpacked.h"

#include <libdeflate.h>

/* More than the useful sections of a program, its debug file and its dwz file together. */
#define MAX_SECTIONS 64

static uint32_t checksum(struct cursor bytes)
{
	return libdeflate_crc32(0, bytes.position, cursor_left(&bytes));
}

struct unpacked_header unpacked_header_make(const struct unpacked_section *section)
{
	return (struct unpacked_header){
		.packed_size = cursor_left(&section->packed),
		.size = cursor_left(&section->bytes),
		.packed_checksum = checksum(section->packed),
		.checksum = checksum(section->bytes),
	};
}

struct cursor unpacked_find(struct cursor cached, struct cursor packed)
{
	struct unpacked_header header, expected;
	const uint8_t *start;

	for (int i = 0; i < MAX_SECTIONS && (start = cursor_bytes(&cached, sizeof(header))); i++) {
		struct unpacked_section section = { .packed = packed };

		memcpy(&header, start, sizeof(header));
		section.bytes = cursor_slice(&cached, header.size);
		cursor_bytes(&cached, unpacked_padded(header.size) - header.size);
		if (cached.failed || header.packed_size != cursor_left(&packed))
			continue;
		expected = unpacked_header_make(&section);
		if (memcmp(&header, &expected, sizeof(header)) == 0)
			return section.bytes;
	}
	return cursor_over(NULL, 0);
}

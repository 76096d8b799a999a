#include "symbolize/elf/unpacked.h"

#include <libdeflate.h>

/* Three files have no more that are of use. */
#define MAX_SECTIONS 64

static uint32_t checksum(struct cursor bytes)
{
	return libdeflate_crc32(0, bytes.position, cursor_left(&bytes));
}

struct unpacked_header unpacked_header_make(const struct unpacked_section *section)
{
	return (struct unpacked_header){ cursor_left(&section->packed),
					 cursor_left(&section->bytes), checksum(section->packed),
					 checksum(section->bytes) };
}

struct cursor unpacked_find(struct cursor kept, struct cursor packed)
{
	struct unpacked_header header, right;
	const uint8_t *start;

	for (int i = 0; i < MAX_SECTIONS && (start = cursor_bytes(&kept, sizeof(header))); i++) {
		struct unpacked_section section = { .packed = packed };

		memcpy(&header, start, sizeof(header));
		section.bytes = cursor_slice(&kept, header.size);
		cursor_bytes(&kept, unpacked_padded(header.size) - header.size);
		if (kept.failed || header.packed_size != cursor_left(&packed))
			continue;
		right = unpacked_header_make(&section);
		if (memcmp(&header, &right, sizeof(header)) == 0)
			return section.bytes;
	}
	return cursor_over(NULL, 0);
}

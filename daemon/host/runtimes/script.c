#include "daemon/host/runtimes/script.h"

#include <ctype.h>

#include "base/text.h"
#include "bpf/abi/runtime.h"
#include "symbolize/runtimes/outline.h"

#define BLOCK_BITS 16
#define MAX_POSITION (1U << 29)

#define FILE_SCHEME "file://"

static const uint32_t *blocks_of(const struct outline *outline)
{
	return (const uint32_t *)(outline->members + outline->member_count);
}

static const uint16_t *starts_of(const struct outline *outline)
{
	return (const uint16_t *)(blocks_of(outline) + outline->block_count);
}

bool outline_pack(struct buffer *out, struct cursor raw)
{
	uint64_t start_count = cursor_u32(&raw), member_count = cursor_u32(&raw);
	struct cursor starts =
		cursor_slice(&raw, MIN(start_count, MAX_SCRIPT_LINES) * sizeof(uint32_t));
	struct cursor members = cursor_slice(&raw, MIN(member_count, MAX_CLASS_MEMBERS) *
							   sizeof(struct class_member));
	struct outline head = { .member_count = cursor_left(&members) / sizeof(struct class_member),
				.names_size =
					MIN(cursor_left(&raw), 2 * MAX_CLASS_NAMES_SIZE) + 1 };

	if (raw.failed)
		return false;
	buffer_append(out, &head, sizeof(head));
	buffer_append(out, members.position, cursor_left(&members));
	for (struct cursor rest = starts; cursor_left(&rest); head.start_count++)
		for (uint32_t block = cursor_u32(&rest) % MAX_POSITION >> BLOCK_BITS;
		     head.block_count <= block; head.block_count++)
			buffer_append(out, &head.start_count, sizeof(head.start_count));
	vector_reserve(out, out->count + head.start_count * sizeof(uint16_t) + head.names_size);
	while (cursor_left(&starts))
		buffer_append(out, &(uint16_t){ cursor_u32(&starts) }, sizeof(uint16_t));
	buffer_append(out, raw.position, head.names_size - 1);
	vector_push(out, 0);
	memcpy(out->items, &head, sizeof(head));
	return true;
}

const char *script_class(struct script script, uint32_t position)
{
	const struct outline *outline = script.outline;
	const VECTOR(struct class_member) members = {
		.items = outline ? (struct class_member *)outline->members : NULL,
		.count = outline ? outline->member_count : 0
	};
	size_t count = vector_upper_bound(&members, position, position);
	const struct class_member *member = count ? &members.items[count - 1] : NULL;

	if (!outline || !member || member->position != position ||
	    member->name >= outline->names_size)
		return NULL;
	return (const char *)(starts_of(outline) + outline->start_count) + member->name;
}

int64_t script_line(struct script script, uint64_t position)
{
	const struct outline *outline = script.outline;
	uint64_t block = position >> BLOCK_BITS;
	uint32_t low, high;

	if (!outline)
		return 0;
	low = block < outline->block_count ? blocks_of(outline)[block] : outline->start_count;
	high = block + 1 < outline->block_count ? blocks_of(outline)[block + 1] :
						  outline->start_count;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (starts_of(outline)[middle] <= (uint16_t)position)
			low = middle + 1;
		else
			high = middle;
	}
	return low < MAX_SCRIPT_LINES ? (int64_t)low + 1 + script.line_offset : 0;
}

static void run_append(struct buffer *out, struct cursor text, size_t size)
{
	while (cursor_left(&text) >= size) {
		uint32_t point = cursor_uint(&text, size);
		struct cursor rest = text;
		uint32_t next = cursor_uint(&rest, size);

		if (point >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
			point = 0x10000 + (point % 1024 << 10 | next % 1024);
			text = rest;
		}
		text_append_point(out, point);
	}
}

void script_text_append(struct buffer *out, struct cursor runs)
{
	while (cursor_left(&runs)) {
		uint32_t head = cursor_uint(&runs, 2);

		run_append(out, cursor_slice(&runs, head & ~TEXT_RUN_IS_WIDE),
			   head & TEXT_RUN_IS_WIDE ? 2 : 1);
	}
}

void script_file_append(struct buffer *out, struct cursor name)
{
	const char *url;

	script_text_append(out, name);
	url = text_after(buffer_string(out), FILE_SCHEME);
	if (!url)
		return;
	for (out->count = 0; *url && *url != '?' && *url != '#'; url++) {
		uint8_t byte = *url;

		if (byte == '%' && isxdigit((uint8_t)url[1]) && isxdigit((uint8_t)url[2])) {
			byte = strtoul((char[]){ url[1], url[2], 0 }, NULL, 16) ?: '?';
			url += 2;
		}
		out->items[out->count++] = byte;
	}
}

#include "symbolize/dotnet/pe.h"

#include <zlib.h>

#define DOS_MAGIC 0x5a4d
#define PE_MAGIC 0x4550
#define PE32_MAGIC 0x10b
#define EMBEDDED_PDB_MAGIC 0x4244504d

#define HEADER_POINTER 0x3c
#define PE32_DIRECTORIES 96
#define PE64_DIRECTORIES 112
#define SECTION_SIZE 40
#define MAX_SECTIONS 96

#define DEBUG_DIRECTORY 6
#define CLI_DIRECTORY 14
#define CLI_METADATA 8

#define DEBUG_ENTRY_SIZE 28
#define DEBUG_ENTRY_TYPE 12
#define MAX_DEBUG_ENTRIES 16
#define DEBUG_CODEVIEW 2
#define DEBUG_EMBEDDED_PDB 17
#define DEBUG_PORTABLE_VERSION 0x504d
#define MAX_EMBEDDED_PDB (64 * MIB)

/* What the relative address and the size at @entry stand for. */
static struct cursor directory_get(const struct pe_file *file, struct cursor entry)
{
	uint32_t address = cursor_u32(&entry), size = cursor_u32(&entry);

	for (struct cursor all = file->sections; address && cursor_left(&all);) {
		struct cursor section = cursor_at(cursor_slice(&all, SECTION_SIZE), 12), found;
		uint32_t start = cursor_u32(&section), file_size = cursor_u32(&section);

		if (address - start >= file_size)
			continue;
		found = cursor_at(file->image, (uint64_t)cursor_u32(&section) + (address - start));
		return cursor_slice(&found, size);
	}
	return cursor_over(NULL, 0);
}

bool pe_file_init(struct pe_file *file, struct cursor image)
{
	struct cursor at = cursor_at(image, HEADER_POINTER), magic = image, optional, cli;
	size_t section_count, optional_size;

	*file = (struct pe_file){ .image = image };
	at = cursor_at(image, cursor_u32(&at));
	if (cursor_uint(&magic, 2) != DOS_MAGIC || cursor_u32(&at) != PE_MAGIC)
		return false;
	section_count = cursor_u32(&at) >> 16;
	file->stamp = cursor_u32(&at);
	cursor_bytes(&at, 8);
	optional_size = cursor_u32(&at) & UINT16_MAX;
	magic = optional = cursor_slice(&at, optional_size);
	file->sections = cursor_slice(&at, MIN(section_count, MAX_SECTIONS) * SECTION_SIZE);
	at = cursor_at(optional,
		       cursor_uint(&magic, 2) == PE32_MAGIC ? PE32_DIRECTORIES : PE64_DIRECTORIES);
	cli = directory_get(file, cursor_at(at, 8UL * CLI_DIRECTORY));
	file->debug = directory_get(file, cursor_at(at, 8UL * DEBUG_DIRECTORY));
	file->metadata = directory_get(file, cursor_at(cli, CLI_METADATA));
	return !file->metadata.failed;
}

/* The data of the debug directory's first entry of this type for a portable PDB. */
static struct cursor debug_find(const struct pe_file *file, uint32_t type)
{
	struct cursor all = file->debug;

	for (size_t i = 0; i < MAX_DEBUG_ENTRIES && cursor_left(&all); i++) {
		struct cursor entry = cursor_slice(&all, DEBUG_ENTRY_SIZE), data;
		uint32_t minor, size;

		entry = cursor_at(entry, DEBUG_ENTRY_TYPE - 2);
		minor = cursor_uint(&entry, 2);
		if (cursor_u32(&entry) != type ||
		    (type == DEBUG_CODEVIEW && minor != DEBUG_PORTABLE_VERSION))
			continue;
		size = cursor_u32(&entry);
		cursor_u32(&entry);
		data = cursor_at(file->image, cursor_u32(&entry));
		return cursor_slice(&data, size);
	}
	return cursor_over(NULL, 0);
}

const uint8_t *pe_pdb_guid(const struct pe_file *file)
{
	struct cursor data = cursor_at(debug_find(file, DEBUG_CODEVIEW), 4);

	return cursor_bytes(&data, PDB_GUID_SIZE);
}

void pe_embedded_pdb(const struct pe_file *file, struct buffer *out)
{
	struct cursor data = debug_find(file, DEBUG_EMBEDDED_PDB);
	uint32_t magic = cursor_u32(&data), size = cursor_u32(&data);
	z_stream stream = { .next_in = (Bytef *)data.position, .avail_in = cursor_left(&data) };

	if (magic != EMBEDDED_PDB_MAGIC || size > MAX_EMBEDDED_PDB ||
	    inflateInit2(&stream, -MAX_WBITS) != Z_OK)
		return;
	vector_reserve(out, size);
	stream.next_out = out->items;
	stream.avail_out = size;
	if (inflate(&stream, Z_FINISH) == Z_STREAM_END)
		out->count = stream.total_out;
	inflateEnd(&stream);
}

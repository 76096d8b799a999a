#include "symbolize/elf/identity.h"

#include <zlib.h>

#include "base/macros.h"
#include "symbolize/elf/go_table.h"

static struct build_id build_id_copy(struct cursor bytes)
{
	struct build_id id = { .size = MIN(cursor_left(&bytes), MAX_BUILD_ID_SIZE) };

	if (id.size)
		memcpy(id.bytes, bytes.position, id.size);
	return id;
}

static struct cursor build_id_in(struct cursor notes, uint64_t alignment)
{
	const uint8_t *start = notes.position;

	while (cursor_left(&notes)) {
		uint32_t name_size = cursor_u32(&notes), size = cursor_u32(&notes);
		uint32_t type = cursor_u32(&notes);
		const uint8_t *name = cursor_bytes(&notes, name_size);
		struct cursor content;

		cursor_bytes(&notes, (start - notes.position) & (alignment - 1));
		content = cursor_slice(&notes, size);
		if (name && type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4))
			return content;
		cursor_bytes(&notes, (start - notes.position) & (alignment - 1));
	}
	return cursor_over(NULL, 0);
}

/* Go's linker leaves the note out of the note segment, and a debug file's segments are empty. */
struct build_id elf_build_id(struct elf_file *file)
{
	struct cursor id = build_id_in(elf_section(file, ".note.gnu.build-id").data, 4);

	vector_foreach(segment, &file->segments)
		if (id.failed && segment->p_type == PT_NOTE)
			id = build_id_in(elf_range(file, segment->p_offset, segment->p_filesz),
					 segment->p_align == 8 ? 8 : 4);
	return build_id_copy(id);
}

static void path_set(struct debug_link *link, const char *path)
{
	if (strlen(path) < sizeof(link->path))
		memcpy(link->path, path, strlen(path));
}

static void links_read(struct elf_file *file, struct file_facts *facts)
{
	struct cursor data = elf_section(file, ".gnu_debuglink").data;
	const char *name = cursor_string(&data);

	facts->debug_file.build_id = facts->build_id;
	cursor_bytes(&data, 3 - strlen(name) % 4);
	facts->debug_file.checksum = cursor_u32(&data);
	if (!data.failed && !strchr(name, '/'))
		path_set(&facts->debug_file, name);

	data = elf_section(file, ".gnu_debugaltlink").data;
	path_set(&facts->shared_file, cursor_string(&data));
	facts->shared_file.build_id = build_id_copy(data);
}

/* DWARF 5's own form of dwz's link has a checksum, which serves as the shared file's build ID. */
static void supplement_read(struct elf_file *file, struct file_facts *facts)
{
	struct cursor data = cursor_at(elf_section(file, ".debug_sup").data, 2), checksum;
	bool is_shared_file = cursor_u8(&data);
	const char *path = cursor_string(&data);

	checksum = cursor_slice(&data, cursor_uleb(&data));
	if (checksum.failed)
		return;
	if (is_shared_file) {
		facts->build_id = facts->debug_file.build_id = build_id_copy(checksum);
		return;
	}
	facts->shared_file = (struct debug_link){ .build_id = build_id_copy(checksum) };
	path_set(&facts->shared_file, path);
}

static uint32_t name_sources(struct elf_file *file)
{
	static const struct {
		const char *section;
		enum name_source source;
	} sources[] = { { ".symtab", NAMES_FROM_SYMTAB },
			{ ".dynsym", NAMES_FROM_DYNSYM },
			{ ".gnu_debugdata", NAMES_FROM_MINI_DEBUG },
			{ ".debug_info", NAMES_FROM_DWARF },
			{ ".zdebug_info", NAMES_FROM_DWARF } };
	struct go_table go;
	uint32_t found = go_table_find(file, &go) == 0 ? NAMES_FROM_GO : 0;

	for (size_t i = 0; i < ARRAY_SIZE(sources); i++)
		if (elf_has_section(file, sources[i].section))
			found |= sources[i].source;
	return found;
}

static int segment_compare(const void *a, const void *b)
{
	return COMPARE(((const struct code_segment *)a)->offset,
		       ((const struct code_segment *)b)->offset);
}

void elf_identify(struct elf_file *file, struct file_facts *facts)
{
	facts->format = elf_is_native(file) ? FORMAT_NATIVE_ELF : FORMAT_FOREIGN_ELF;
	facts->build_id = elf_build_id(file);
	facts->name_sources = name_sources(file);
	links_read(file, facts);
	supplement_read(file, facts);
	facts->segment_count = 0;
	vector_foreach(segment, &file->code)
		if (facts->segment_count < MAX_CODE_SEGMENTS)
			facts->segments[facts->segment_count++] =
				(struct code_segment){ .offset = segment->p_offset,
						       .address = segment->p_vaddr,
						       .size = segment->p_filesz };
	qsort(facts->segments, facts->segment_count, sizeof(facts->segments[0]), segment_compare);
}

bool elf_matches_link(const struct elf_file *file, const struct file_facts *facts,
		      const struct debug_link *link)
{
	if (link->build_id.size && facts->build_id.size)
		return memcmp(&link->build_id, &facts->build_id, sizeof(link->build_id)) == 0;
	return link->checksum &&
	       crc32_z(0, file->image.position, cursor_left(&file->image)) == link->checksum;
}

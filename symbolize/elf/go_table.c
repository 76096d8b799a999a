#include "symbolize/elf/go_table.h"

#include <errno.h>

#include "base/macros.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* In runtime.moduledata: a pointer to the header, six slices, and findfunctab, minpc and maxpc. */
#define MODULE_NAMES 8
#define MODULE_TEXT 176

#define MAX_CANDIDATES 16

/* Go 1.26 dropped the start of the text from the header. Every version has it in its module. */
static uint64_t module_text(const struct elf_file *file, uint64_t header, uint64_t names)
{
	uint64_t module = 0;

	for (int i = 0; i < MAX_CANDIDATES; i++) {
		module = elf_find_pointer(file, header, module + 1);
		if (!module)
			break;
		if (elf_pointer_at(file, module + MODULE_NAMES) == names)
			return elf_pointer_at(file, module + MODULE_TEXT);
	}
	return 0;
}

static bool header_read(const struct elf_file *file, uint64_t address, struct go_table *ret)
{
	struct cursor start = elf_memory_at(file, address), header = start;
	uint32_t magic = cursor_u32(&header), padding = cursor_uint(&header, 2);
	struct go_table table = { .has_start_line = magic == MAGIC_1_20 };
	uint64_t names;

	table.quantum = cursor_u8(&header);
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || padding ||
	    (table.quantum != 1 && table.quantum != 4) || cursor_u8(&header) != 8)
		return false;
	table.function_count = cursor_u64(&header);
	cursor_u64(&header); /* the number of files */
	table.text = cursor_u64(&header);
	names = cursor_u64(&header);
	table.names = cursor_at(start, names);
	cursor_bytes(&header, 16); /* compilation units and files */
	table.values = cursor_at(start, cursor_u64(&header));
	table.functions = cursor_at(start, cursor_u64(&header));
	if (header.failed || table.names.failed || table.values.failed ||
	    table.function_count >= cursor_left(&table.functions) / 8)
		return false;
	if (!table.text)
		table.text = module_text(file, address, address + names);
	if (!elf_code_segment(file, table.text))
		return false;
	*ret = table;
	return true;
}

/* An outside linker merges the table into other read-only data. */
static bool header_search(const struct elf_file *file, struct go_table *ret)
{
	static const uint8_t after_version[] = { 0xff, 0xff, 0xff, 0, 0 };

	vector_foreach(segment, &file->segments) {
		struct cursor data = elf_memory_at(file, segment->p_vaddr);
		const uint8_t *start = data.position, *found;

		if (segment->p_type != PT_LOAD || data.failed)
			continue;
		while ((found = memmem(data.position, cursor_left(&data), after_version,
				       sizeof(after_version)))) {
			uint64_t address = segment->p_vaddr + (found - start) - 1;

			if (address % 8 == 0 && header_read(file, address, ret))
				return true;
			data.position = found + 1;
		}
	}
	return false;
}

int go_table_find(struct elf_file *file, struct go_table *ret)
{
	static const char *const sections[] = { ".gopclntab", ".data.rel.ro.gopclntab" };

	if (!elf_is_native(file))
		return -ENOENT;
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct elf_section section = elf_section(file, sections[i]);

		if (!section.data.failed && header_read(file, section.address, ret))
			return 0;
	}
	if ((elf_has_section(file, ".go.buildinfo") || !file->header.e_shnum) &&
	    header_search(file, ret))
		return 0;
	return -ENOENT;
}

bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret)
{
	struct cursor entry = cursor_at(table->functions, 8 * index), record, name;
	uint32_t frame_sizes;

	ret->start = table->text + cursor_u32(&entry);
	record = cursor_at(table->functions, cursor_u32(&entry));
	ret->end = table->text + cursor_u32(&entry);

	/* runtime._func: entry, name, args, deferreturn, pcsp, pcfile, pcln, npcdata, cuOffset. */
	cursor_u32(&record);
	name = cursor_at(table->names, cursor_u32(&record));
	ret->name = cursor_string(&name);
	cursor_bytes(&record, 8);
	frame_sizes = cursor_u32(&record);
	ret->frame_sizes =
		frame_sizes ? cursor_at(table->values, frame_sizes) : cursor_over(NULL, 0);
	cursor_bytes(&record, table->has_start_line ? 21 : 17);
	ret->flags = cursor_u8(&record);
	return !entry.failed && !record.failed && ret->start < ret->end;
}

bool go_frame_size_next(const struct go_table *table, struct go_function *function,
			struct go_frame_size *stretch)
{
	uint32_t zigzag = cursor_uleb(&function->frame_sizes), length;

	if (!stretch->end)
		*stretch = (struct go_frame_size){ .end = function->start, .size = -1 };
	else if (!zigzag)
		return false;
	length = cursor_uleb(&function->frame_sizes);
	stretch->size += zigzag & 1 ? ~(int64_t)(zigzag >> 1) : zigzag >> 1;
	stretch->start = stretch->end;
	stretch->end = MIN(stretch->start + (uint64_t)length * table->quantum, function->end);
	return !function->frame_sizes.failed && stretch->start < function->end;
}

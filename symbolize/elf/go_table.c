#include "symbolize/elf/go_table.h"

#include <errno.h>

#include "base/macros.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1

/* In runtime.moduledata: a pointer to the header, six slices, and findfunctab, minpc and maxpc. */
#define MODULE_NAMES 8
#define MODULE_TEXT 176

#define MAX_CANDIDATES 16

/* In runtime._func: the tables of values by address, and of other data, that inlining has. */
#define VALUES_INLINED 2
#define DATA_CALLS 3

uint64_t go_module_find(const struct elf_file *file, const struct go_table *table)
{
	uint64_t module = 0;
	uint64_t names = table->address +
			 (table->names.position - elf_memory_at(file, table->address).position);

	for (int i = 0; i < MAX_CANDIDATES; i++) {
		module = elf_find_pointer(file, table->address, module + 1);
		if (!module || elf_pointer_at(file, module + MODULE_NAMES) == names)
			return module;
	}
	return 0;
}

static bool header_read(const struct elf_file *file, uint64_t address, struct go_table *ret)
{
	struct cursor start = elf_memory_at(file, address), header = start;
	uint32_t magic = cursor_u32(&header), padding = cursor_uint(&header, 2);
	struct go_table table = { .address = address, .has_start_line = magic == MAGIC_1_20 };

	table.quantum = cursor_u8(&header);
	if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || padding ||
	    (table.quantum != 1 && table.quantum != 4) || cursor_u8(&header) != 8)
		return false;
	table.function_count = cursor_u64(&header);
	cursor_u64(&header); /* the number of files */
	table.text = cursor_u64(&header);
	table.names = cursor_at(start, cursor_u64(&header));
	table.units = cursor_at(start, cursor_u64(&header));
	table.files = cursor_at(start, cursor_u64(&header));
	table.values = cursor_at(start, cursor_u64(&header));
	table.functions = cursor_at(start, cursor_u64(&header));
	if (header.failed || table.names.failed || table.values.failed ||
	    table.function_count >= cursor_left(&table.functions) / 8)
		return false;
	/* Go 1.26 dropped the text's start from the header. moduledata always has it. */
	if (!table.text)
		table.text = elf_pointer_at(file, go_module_find(file, &table) + MODULE_TEXT);
	if (!elf_code_segment(file, table.text))
		return false;
	*ret = table;
	return true;
}

/* An external linker merges the table into other read-only data. */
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

static struct cursor values_at(const struct go_table *table, uint32_t offset)
{
	return offset ? cursor_at(table->values, offset) : cursor_over(NULL, 0);
}

static uint32_t array_item(struct cursor array, uint32_t count, uint32_t index, uint32_t none)
{
	uint32_t item;

	cursor_bytes(&array, 4UL * index);
	item = cursor_u32(&array);
	return index < count && !array.failed ? item : none;
}

bool go_table_function(const struct go_table *table, uint64_t index, struct go_function *ret)
{
	struct cursor entry = cursor_at(table->functions, 8 * index), record, name;
	uint32_t value_count, data_count;

	ret->start = table->text + cursor_u32(&entry);
	record = cursor_at(table->functions, cursor_u32(&entry));
	ret->end = table->text + cursor_u32(&entry);

	/*
	 * runtime._func: entry, name, args, deferreturn, pcsp, pcfile, pcln, npcdata, cuOffset,
	 * startLine, funcID, flag, padding and nfuncdata; then its two arrays.
	 */
	cursor_u32(&record);
	name = cursor_at(table->names, cursor_u32(&record));
	ret->name = cursor_string(&name);
	cursor_bytes(&record, 8);
	ret->frame_sizes = values_at(table, cursor_u32(&record));
	ret->files = values_at(table, cursor_u32(&record));
	ret->lines = values_at(table, cursor_u32(&record));
	value_count = cursor_u32(&record);
	ret->unit = cursor_u32(&record);
	ret->start_line = table->has_start_line ? cursor_u32(&record) : 0;
	cursor_u8(&record);
	ret->flags = cursor_u8(&record);
	cursor_u8(&record);
	data_count = cursor_u8(&record);
	ret->inlined = values_at(table, array_item(record, value_count, VALUES_INLINED, 0));
	ret->calls = array_item(cursor_at(record, 4UL * value_count), data_count, DATA_CALLS,
				UINT32_MAX);
	return !entry.failed && !record.failed && ret->start < ret->end;
}

uint64_t go_table_search(const struct go_table *table, uint64_t address)
{
	uint64_t low = 0, high = table->function_count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;
		struct cursor entry = cursor_at(table->functions, 8 * middle);

		*(table->text + cursor_u32(&entry) <= address ? &low : &high) = middle;
	}
	return low;
}

bool go_pc_range_next(const struct go_table *table, const struct go_function *function,
		      struct cursor *values, struct go_pc_range *range)
{
	uint32_t zigzag = cursor_uleb(values), length;

	if (!range->end)
		*range = (struct go_pc_range){ .end = function->start, .value = -1 };
	else if (!zigzag)
		return false;
	length = cursor_uleb(values);
	range->value += zigzag & 1 ? ~(int64_t)(zigzag >> 1) : zigzag >> 1;
	range->start = range->end;
	range->end = MIN(range->start + (uint64_t)length * table->quantum, function->end);
	return !values->failed && range->start < function->end;
}

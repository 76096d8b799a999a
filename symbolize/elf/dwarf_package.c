/* libdw reads the index of a package only from 0.191 on. DWARF 5 describes it in section 7.3.5. */
#include "symbolize/elf/dwarf_package.h"

#include <errno.h>

#include "base/macros.h"

#define GNU_INDEX_VERSION 2
#define INDEX_VERSION 5
#define MAX_COLUMNS 16

/* An index is at most two thirds full, so a real search ends long before this. */
#define MAX_PROBES 4096

/* The sections that naming needs, and the numbers of their columns in an index. */
static const struct {
	enum dwarf_kind kind;
	uint32_t column;
	const char *name;
} parts[] = {
	{ DWARF_INFO, 1, ".debug_info.dwo" },
	{ DWARF_ABBREV, 3, ".debug_abbrev.dwo" },
	{ DWARF_STR_OFFSETS, 6, ".debug_str_offsets.dwo" },
	{ DWARF_RNGLISTS, 8, ".debug_rnglists.dwo" },
	{ DWARF_STR, UINT32_MAX, ".debug_str.dwo" },
};

struct unit_index {
	uint32_t version;
	uint32_t columns;
	uint32_t units;
	uint32_t slots;
	struct cursor ids;
	struct cursor rows;
	struct cursor offsets; /* its first row names the columns */
	struct cursor sizes;
};

int dwarf_package_init(struct dwarf_package *package, struct cursor image)
{
	*package = (struct dwarf_package){};
	if (elf_file_init_any(&package->elf, image.position, cursor_left(&image)))
		return -ENOEXEC;
	/* GCC may give each type unit a section of its own, before that of the code's unit. */
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		package->sections.of[parts[i].kind] =
			elf_last_section(&package->elf, parts[i].name).data;
	package->index = elf_section(&package->elf, ".debug_cu_index").data;
	return package->elf.was_too_large ? -ENOMEM : 0;
}

void dwarf_package_deinit(struct dwarf_package *package)
{
	elf_file_deinit(&package->elf);
	*package = (struct dwarf_package){};
}

static bool index_read(struct cursor data, struct unit_index *index)
{
	index->version = cursor_u32(&data);
	index->columns = cursor_u32(&data);
	index->units = cursor_u32(&data);
	index->slots = cursor_u32(&data);
	if (index->columns > MAX_COLUMNS)
		return false;
	index->ids = cursor_slice(&data, 8UL * index->slots);
	index->rows = cursor_slice(&data, 4UL * index->slots);
	index->offsets = cursor_slice(&data, 4UL * index->columns * (index->units + 1UL));
	index->sizes = cursor_slice(&data, 4UL * index->columns * index->units);
	return !data.failed &&
	       (index->version == GNU_INDEX_VERSION || index->version == INDEX_VERSION);
}

static uint64_t cell(struct cursor table, uint64_t number, size_t size)
{
	table = cursor_at(table, number * size);
	return cursor_uint(&table, size);
}

/* Rows count from 1, and 0 is none. */
static uint64_t row_find(const struct unit_index *index, uint64_t id)
{
	uint32_t mask = index->slots - 1, slot = id & mask, step = (id >> 32 & mask) | 1;

	for (uint32_t i = 0; i < MIN(index->slots, MAX_PROBES); i++) {
		uint64_t row = cell(index->rows, slot, 4);

		if (!row || cell(index->ids, slot, 8) == id)
			return row <= index->units ? row : 0;
		slot = (slot + step) & mask;
	}
	return 0;
}

static struct cursor part_cut(const struct unit_index *index, uint64_t row, uint32_t column,
			      struct cursor section)
{
	for (uint32_t i = 0; i < index->columns; i++) {
		if (cell(index->offsets, i, 4) != column)
			continue;
		section = cursor_at(section, cell(index->offsets, row * index->columns + i, 4));
		return cursor_slice(&section,
				    cell(index->sizes, (row - 1) * index->columns + i, 4));
	}
	return section;
}

bool dwarf_package_find(const struct dwarf_package *package, uint64_t id,
			struct dwarf_sections *ret)
{
	struct unit_index index;
	uint64_t row;

	*ret = package->sections;
	if (package->index.failed)
		return true;
	row = index_read(package->index, &index) ? row_find(&index, id) : 0;
	for (size_t i = 0; row && i < ARRAY_SIZE(parts); i++)
		ret->of[parts[i].kind] =
			part_cut(&index, row, parts[i].column, ret->of[parts[i].kind]);
	return row != 0;
}

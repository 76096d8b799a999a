#include "symbolize/names/split_ranges.h"

#include <dwarf.h>

/* A position in a list is given out with this added, so that 0 and 1 are free. */
#define AFTER_ONLY_RANGE 1
#define FIRST_POSITION 2

struct range {
	uint64_t base;
	uint64_t start;
	uint64_t end;
};

/* It is 0 if there is no such entry, as for code that the linker has discarded. */
static uint64_t address_at(const struct split_addresses *unit, uint64_t index)
{
	struct cursor entry = cursor_at(
		unit->table, index > UINT32_MAX ? UINT64_MAX : index * unit->address_size);

	return cursor_uint(&entry, unit->address_size);
}

static struct cursor value_of(const struct split_addresses *unit, const Dwarf_Attribute *attribute)
{
	return cursor_at(unit->info, (uintptr_t)attribute->valp - (uintptr_t)unit->info.position);
}

static bool address_read(const struct split_addresses *unit, const Dwarf_Attribute *attribute,
			 uint64_t *ret)
{
	struct cursor value = value_of(unit, attribute);
	unsigned int form = attribute->form;

	if (form == DW_FORM_addrx || form == DW_FORM_GNU_addr_index)
		*ret = address_at(unit, cursor_uleb(&value));
	else if (form >= DW_FORM_addrx1 && form <= DW_FORM_addrx4)
		*ret = address_at(unit, cursor_uint(&value, form - DW_FORM_addrx1 + 1));
	else
		return false;
	return !value.failed;
}

static bool only_range_read(const struct split_addresses *unit, Dwarf_Die *die, struct range *ret)
{
	Dwarf_Attribute low, high;
	Dwarf_Word size;

	if (!dwarf_attr(die, DW_AT_low_pc, &low) || !dwarf_attr(die, DW_AT_high_pc, &high) ||
	    !address_read(unit, &low, &ret->start))
		return false;
	if (address_read(unit, &high, &ret->end))
		return true;
	if (dwarf_formudata(&high, &size))
		return false;
	ret->end = ret->start + size;
	return true;
}

static struct cursor list_find(const struct split_addresses *unit, Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	struct cursor value, offsets, entry;
	uint64_t index;

	if (!dwarf_attr(die, DW_AT_ranges, &attribute))
		return cursor_over(NULL, 0);
	value = value_of(unit, &attribute);
	if (attribute.form == DW_FORM_sec_offset)
		return cursor_at(unit->lists, cursor_uint(&value, unit->offset_size));
	index = cursor_uleb(&value);
	if (attribute.form != DW_FORM_rnglistx || index > UINT32_MAX)
		return cursor_over(NULL, 0);
	/* The table of offsets follows a length, a version, two sizes and a count. */
	offsets = cursor_at(unit->lists, (unit->offset_size == 8 ? 12 : 4) + 8);
	entry = cursor_at(offsets, index * unit->offset_size);
	index = cursor_uint(&entry, unit->offset_size);
	return entry.failed ? entry : cursor_at(offsets, index);
}

static bool pair_next(const struct split_addresses *unit, struct cursor *list, struct range *range)
{
	uint64_t base_mark = unit->address_size == 8 ? UINT64_MAX : UINT32_MAX;

	for (;;) {
		uint64_t first = cursor_uint(list, unit->address_size);
		uint64_t second = cursor_uint(list, unit->address_size);

		if (list->failed || (!first && !second))
			return false;
		if (first != base_mark) {
			range->start = range->base + first;
			range->end = range->base + second;
			return true;
		}
		range->base = second;
	}
}

/* A split unit has no relocations, so no entry holds an address itself. */
static bool entry_next(const struct split_addresses *unit, struct cursor *list, struct range *range)
{
	for (;;) {
		uint8_t kind = cursor_u8(list);
		uint64_t first = cursor_uleb(list);

		switch (kind) {
		case DW_RLE_base_addressx:
			range->base = address_at(unit, first);
			continue;
		case DW_RLE_startx_endx:
			range->start = address_at(unit, first);
			range->end = address_at(unit, cursor_uleb(list));
			break;
		case DW_RLE_startx_length:
			range->start = address_at(unit, first);
			range->end = range->start + cursor_uleb(list);
			break;
		case DW_RLE_offset_pair:
			range->start = range->base + first;
			range->end = range->base + cursor_uleb(list);
			break;
		default:
			return false;
		}
		return !list->failed;
	}
}

ptrdiff_t split_ranges(const struct split_addresses *unit, Dwarf_Die *die, ptrdiff_t next,
		       Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end)
{
	struct range range = { .base = next ? *base : unit->base };
	struct cursor list;

	if (next == AFTER_ONLY_RANGE)
		return 0;
	if (!next && only_range_read(unit, die, &range)) {
		next = AFTER_ONLY_RANGE;
	} else {
		list = next ? cursor_at(unit->lists, next - FIRST_POSITION) : list_find(unit, die);
		if (!(unit->version < 5 ? pair_next : entry_next)(unit, &list, &range))
			return 0;
		next = list.position - unit->lists.position + FIRST_POSITION;
	}
	*base = range.base;
	*start = range.start;
	*end = range.end;
	return next;
}

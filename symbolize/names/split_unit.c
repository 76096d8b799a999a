#include "symbolize/names/split_unit.h"

#include <dwarf.h>
#include <errno.h>

static const char *string_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

/* A path that does not fit leads nowhere. */
static void path_copy(char to[MAX_SPLIT_PATH], const char *path)
{
	if (path && strnlen(path, MAX_SPLIT_PATH) < MAX_SPLIT_PATH)
		memcpy(to, path, strlen(path) + 1);
}

/* libdw's own check of such an offset is against sections that a skeleton need not have. */
static uint64_t base_of(Dwarf_Die *skeleton, unsigned int name, struct cursor info,
			uint8_t offset_size)
{
	Dwarf_Attribute attribute;

	if (!dwarf_attr(skeleton, name, &attribute) || attribute.form != DW_FORM_sec_offset)
		return 0;
	info = cursor_at(info, (uintptr_t)attribute.valp - (uintptr_t)info.position);
	return cursor_uint(&info, offset_size);
}

static bool skeleton_read(Dwarf_Die *skeleton, const struct dwarf_sections *sections, uint64_t *id,
			  struct split_addresses *ret)
{
	struct cursor info = sections->of[DWARF_INFO];
	Dwarf_Addr base = 0;

	if (dwarf_cu_info(skeleton->cu, &ret->version, NULL, NULL, NULL, id, &ret->address_size,
			  &ret->offset_size))
		return false;
	dwarf_lowpc(skeleton, &base);
	ret->base = base;
	ret->table = cursor_at(sections->of[DWARF_ADDR],
			       base_of(skeleton,
				       ret->version < 5 ? DW_AT_GNU_addr_base : DW_AT_addr_base,
				       info, ret->offset_size));
	ret->lists = cursor_at(sections->of[DWARF_RANGES],
			       base_of(skeleton, DW_AT_GNU_ranges_base, info, ret->offset_size));
	return ret->address_size <= 8 && ret->offset_size <= 8;
}

static void dwarf_close(struct split_unit *unit)
{
	dwarf_end(unit->dwarf);
	unit->dwarf = NULL;
	dwarf_view_deinit(&unit->view);
	unit->view = (struct dwarf_view){};
}

/* The id is a hash of the unit, so a file from another build has another. */
static bool package_try(struct split_unit *unit, const struct dwarf_package *package, uint64_t id)
{
	struct dwarf_sections sections;
	Dwarf_CU *next = NULL;
	uint64_t found;
	uint8_t type;

	if (!dwarf_package_find(package, id, &sections))
		return false;
	dwarf_view_init_sections(&unit->view, &package->elf, &sections);
	unit->dwarf = dwarf_view_begin(&unit->view);
	while (dwarf_get_units(unit->dwarf, next, &next, NULL, &type, &unit->die, NULL) == 0) {
		if (type != DW_UT_split_compile ||
		    dwarf_cu_info(next, NULL, NULL, NULL, NULL, &found, NULL, NULL) || found != id)
			continue;
		unit->addresses.info = sections.of[DWARF_INFO];
		if (unit->addresses.version >= 5)
			unit->addresses.lists = sections.of[DWARF_RNGLISTS];
		return true;
	}
	dwarf_close(unit);
	return false;
}

static int packages_open(struct split_finder *finder)
{
	if (finder->has_looked_for_packages)
		return 0;
	finder->has_looked_for_packages = true;
	finder->source->fetch(finder->source, &(struct split_link){}, &finder->package_files);
	for (size_t i = 0; i < finder->package_files.count; i++)
		if (dwarf_package_init(&finder->packages[i], finder->package_files.images[i]) ==
		    -ENOMEM)
			return -ENOMEM;
	return 0;
}

static int own_file_try(struct split_unit *unit, const struct split_link *link, uint64_t id)
{
	unit->source->fetch(unit->source, link, &unit->files);
	for (size_t i = 0; i < unit->files.count; i++) {
		int err = dwarf_package_init(&unit->file, unit->files.images[i]);

		if (err == -ENOMEM || (!err && package_try(unit, &unit->file, id)))
			return err;
		dwarf_package_deinit(&unit->file);
	}
	if (unit->files.count) {
		unit->source->release(unit->source, &unit->files);
		unit->source->fetch(unit->source, &(struct split_link){ .was_mismatched = true },
				    &unit->files);
	}
	return -ENOENT;
}

int split_unit_init(struct split_unit *unit, struct split_finder *finder, Dwarf_Die *skeleton,
		    const struct dwarf_sections *sections)
{
	const char *name =
		string_of(skeleton, DW_AT_dwo_name) ?: string_of(skeleton, DW_AT_GNU_dwo_name);
	struct split_link link = {};
	uint64_t id;
	int err;

	if (!name || !finder->source || !skeleton_read(skeleton, sections, &id, &unit->addresses))
		return -ENOENT;
	unit->source = finder->source;
	err = packages_open(finder);
	if (err)
		return err;
	for (size_t i = 0; i < finder->package_files.count; i++)
		if (finder->packages[i].elf.elf && package_try(unit, &finder->packages[i], id))
			return 0;
	path_copy(link.name, name);
	path_copy(link.directory, string_of(skeleton, DW_AT_comp_dir));
	return *link.name ? own_file_try(unit, &link, id) : -ENOENT;
}

void split_unit_deinit(struct split_unit *unit)
{
	if (!unit->source)
		return;
	dwarf_close(unit);
	dwarf_package_deinit(&unit->file);
	unit->source->release(unit->source, &unit->files);
}

void split_finder_deinit(struct split_finder *finder)
{
	for (size_t i = 0; i < finder->package_files.count; i++)
		dwarf_package_deinit(&finder->packages[i]);
	if (finder->source)
		finder->source->release(finder->source, &finder->package_files);
}

#include "symbolize/elf/dwarf_view.h"

#include <errno.h>
#include <stdio.h>

#include "base/macros.h"

static const char *const kinds[DWARF_KINDS] = {
	[DWARF_INFO] = "info",
	[DWARF_ABBREV] = "abbrev",
	[DWARF_LINE] = "line",
	[DWARF_STR] = "str",
	[DWARF_LINE_STR] = "line_str",
	[DWARF_ADDR] = "addr",
	[DWARF_STR_OFFSETS] = "str_offsets",
	[DWARF_RANGES] = "ranges",
	[DWARF_RNGLISTS] = "rnglists",
	[DWARF_ARANGES] = "aranges",
};

#define NAME_SIZE 24

/* Section 0 is unused, and section 1 has the names. */
#define FIRST_SECTION 2
#define SECTIONS (FIRST_SECTION + ARRAY_SIZE(kinds))

struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[SECTIONS];
	char names[SECTIONS][NAME_SIZE];
};

/* Each section is given one byte, since libelf makes no buffer for an empty one. */
static void headers_write(struct headers *headers, const struct elf_file *file)
{
	*headers = (struct headers){ .file = { .e_type = ET_DYN,
					       .e_machine = file->header.e_machine,
					       .e_version = EV_CURRENT,
					       .e_shoff = offsetof(struct headers, sections),
					       .e_ehsize = sizeof(Elf64_Ehdr),
					       .e_shentsize = sizeof(Elf64_Shdr),
					       .e_shnum = SECTIONS,
					       .e_shstrndx = 1 } };
	memcpy(headers->file.e_ident, file->header.e_ident, EI_NIDENT);
	headers->file.e_ident[EI_CLASS] = ELFCLASS64;
	headers->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					     .sh_offset = offsetof(struct headers, names),
					     .sh_size = sizeof(headers->names) };
	for (size_t i = FIRST_SECTION; i < SECTIONS; i++) {
		snprintf(headers->names[i], NAME_SIZE, ".debug_%s", kinds[i - FIRST_SECTION]);
		headers->sections[i] = (Elf64_Shdr){ .sh_name = i * NAME_SIZE,
						     .sh_type = SHT_PROGBITS,
						     .sh_size = 1 };
	}
}

static struct cursor section_read(struct elf_file *file, const char *kind)
{
	struct cursor data = cursor_over(NULL, 0);
	char name[NAME_SIZE];

	for (int is_old = 0; is_old < 2 && data.failed; is_old++) {
		snprintf(name, sizeof(name), ".%sdebug_%s", is_old ? "z" : "", kind);
		data = elf_section(file, name).data;
	}
	return data;
}

static void data_replace(Elf_Data *data, struct cursor bytes)
{
	if (!data)
		return;
	data->d_buf = (void *)bytes.position;
	data->d_size = cursor_left(&bytes);
}

void dwarf_view_init_sections(struct dwarf_view *view, const struct elf_file *file,
			      const struct dwarf_sections *sections)
{
	view->sections = *sections;
	vector_reserve(&view->headers, sizeof(struct headers));
	headers_write((struct headers *)view->headers.items, file);
	view->elf = elf_memory((char *)view->headers.items, sizeof(struct headers));
	for (size_t i = FIRST_SECTION; i < SECTIONS; i++) {
		struct cursor bytes = sections->of[i - FIRST_SECTION];
		Elf_Scn *section = elf_getscn(view->elf, i);

		/* Whether libdw uses elf_getdata() or elf_rawdata() depends on its version. */
		data_replace(elf_getdata(section, NULL), bytes);
		data_replace(elf_rawdata(section, NULL), bytes);
	}
}

int dwarf_view_init(struct dwarf_view *view, struct elf_file *file)
{
	struct dwarf_sections sections = {};

	for (size_t i = 0; i < DWARF_KINDS && !file->was_too_large; i++)
		sections.of[i] = section_read(file, kinds[i]);
	dwarf_view_init_sections(view, file, &sections);
	return file->was_too_large ? -ENOMEM : 0;
}

void dwarf_view_deinit(struct dwarf_view *view)
{
	elf_end(view->elf);
	vector_free(&view->headers);
}

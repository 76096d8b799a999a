#include "symbolize/elf/elf_file.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "bpf/abi/arch.h"
#include "symbolize/elf/decompress.h"

#ifdef ARCH_X86_64
#define NATIVE_MACHINE EM_X86_64
#define NATIVE_RELATIVE R_X86_64_RELATIVE
#else
#define NATIVE_MACHINE EM_AARCH64
#define NATIVE_RELATIVE R_AARCH64_RELATIVE
#endif

struct cursor elf_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
	struct cursor cursor = cursor_at(file->image, offset);

	return cursor_slice(&cursor, MIN(size, cursor_left(&cursor)));
}

static int segment_compare(const void *a, const void *b)
{
	return COMPARE(((const GElf_Phdr *)a)->p_vaddr, ((const GElf_Phdr *)b)->p_vaddr);
}

int elf_file_init_any(struct elf_file *file, const void *data, size_t size)
{
	*file = (struct elf_file){ .image = cursor_over(data, size) };
	elf_version(EV_CURRENT);
	file->elf = elf_memory((char *)data, size);
	if (!gelf_getehdr(file->elf, &file->header) || file->header.e_ident[EI_DATA] != ELFDATA2LSB)
		return -ENOEXEC;

	for (int i = 0; i < MIN(file->header.e_phnum, ELF_MAX_SEGMENTS); i++) {
		GElf_Phdr segment;
		struct cursor bytes;

		if (!gelf_getphdr(file->elf, i, &segment))
			break;
		bytes = elf_range(file, segment.p_offset, segment.p_filesz);
		segment.p_filesz = cursor_left(&bytes);
		if (segment.p_vaddr > INT64_MAX)
			continue;
		vector_push(&file->segments, segment);
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && segment.p_filesz)
			vector_push(&file->code, segment);
	}
	vector_sort(&file->code, segment_compare);
	return 0;
}

int elf_file_init(struct elf_file *file, const void *data, size_t size)
{
	return elf_file_init_any(file, data, size) ?: file->code.count ? 0 : -ENOEXEC;
}

void elf_file_deinit(struct elf_file *file)
{
	vector_foreach(section, &file->unpacked)
		if (section->is_fresh)
			free((void *)section->bytes.position);
	vector_free(&file->unpacked);
	vector_free(&file->segments);
	vector_free(&file->code);
	elf_end(file->elf);
}

bool elf_is_native(const struct elf_file *file)
{
	return file->header.e_ident[EI_CLASS] == ELFCLASS64 &&
	       file->header.e_machine == NATIVE_MACHINE;
}

const GElf_Phdr *elf_segment(const struct elf_file *file, uint32_t type)
{
	vector_foreach(segment, &file->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

const GElf_Phdr *elf_code_segment(const struct elf_file *file, uint64_t address)
{
	vector_foreach(segment, &file->code)
		if (address - segment->p_vaddr < segment->p_filesz)
			return segment;
	return NULL;
}

struct cursor elf_memory_at(const struct elf_file *file, uint64_t address)
{
	vector_foreach(segment, &file->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return cursor_at(elf_range(file, segment->p_offset, segment->p_filesz),
					 address - segment->p_vaddr);
	return cursor_over(NULL, 0);
}

/* Finds the next section of that name after @section, which may be NULL. */
static Elf_Scn *section_find(const struct elf_file *file, Elf_Scn *section, const char *name,
			     GElf_Shdr *ret)
{
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names))
		return NULL;
	while ((section = elf_nextscn(file->elf, section))) {
		const char *found;

		if (!gelf_getshdr(section, ret) || ret->sh_type == SHT_NOBITS)
			continue;
		found = elf_strptr(file->elf, names, ret->sh_name);
		if (found && text_equal(found, name))
			return section;
	}
	return NULL;
}

bool elf_has_section(const struct elf_file *file, const char *name)
{
	GElf_Shdr header;

	return section_find(file, NULL, name, &header);
}

/* libelf would do this by writing to the section headers, which are mapped read-only. */
static struct cursor section_inflate(struct elf_file *file, enum compression compression,
				     struct cursor data, uint64_t size)
{
	struct unpacked_section section = { .packed = data };

	vector_foreach(known, &file->unpacked)
		if (known->packed.position == data.position && known->packed.end == data.end)
			return known->bytes;
	section.bytes = unpacked_find(file->cached, data);
	if (section.bytes.failed) {
		uint8_t *bytes = decompress(compression, data, &size);

		file->was_too_large |= !bytes && errno == ENOMEM;
		section = (struct unpacked_section){ .packed = data,
						     .bytes = cursor_over(bytes, size),
						     .is_fresh = true };
	}
	if (!section.bytes.failed)
		vector_push(&file->unpacked, section);
	return section.bytes;
}

static struct elf_section section_read(struct elf_file *file, Elf_Scn *section, const char *name)
{
	size_t word = file->header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
	struct cursor data;
	GElf_Shdr header;

	if (!gelf_getshdr(section, &header))
		return (struct elf_section){ .data = cursor_over(NULL, 0) };
	data = elf_range(file, header.sh_offset, header.sh_size);
	if (header.sh_flags & SHF_COMPRESSED) {
		uint32_t type = cursor_uint(&data, word);
		uint64_t size = cursor_uint(&data, word);

		cursor_uint(&data, word);
		data = section_inflate(file, type, data, size);
	} else if (text_after(name, ".zdebug_")) {
		/* GNU's older form: "ZLIB", and the size in big-endian. */
		uint64_t size;

		cursor_u32(&data);
		size = __builtin_bswap64(cursor_u64(&data));
		data = section_inflate(file, COMPRESSION_ZLIB, data, size);
	} else if (text_equal(name, ".gnu_debugdata")) {
		data = section_inflate(file, COMPRESSION_XZ, data, 0);
	}
	return (struct elf_section){ .data = data,
				     .address = header.sh_addr,
				     .entry_size = header.sh_entsize };
}

struct elf_section elf_section(struct elf_file *file, const char *name)
{
	return section_read(file, section_find(file, NULL, name, &(GElf_Shdr){}), name);
}

struct elf_section elf_last_section(struct elf_file *file, const char *name)
{
	Elf_Scn *last = NULL;

	for (Elf_Scn *next; (next = section_find(file, last, name, &(GElf_Shdr){}));)
		last = next;
	return section_read(file, last, name);
}

/* Sets *@address to that of the entry's value, if there is one. */
static uint64_t dynamic_find(const struct elf_file *file, int64_t tag, uint64_t *address)
{
	const GElf_Phdr *segment = elf_segment(file, PT_DYNAMIC);
	struct cursor entries;

	if (!segment || !elf_is_native(file))
		return 0;
	entries = elf_range(file, segment->p_offset, segment->p_filesz);
	for (int64_t found; (found = cursor_int(&entries, 8)) != DT_NULL; cursor_u64(&entries)) {
		if (found != tag)
			continue;
		*address = segment->p_vaddr + segment->p_filesz - cursor_left(&entries);
		return cursor_u64(&entries);
	}
	return 0;
}

uint64_t elf_dynamic(const struct elf_file *file, int64_t tag)
{
	return dynamic_find(file, tag, &(uint64_t){ 0 });
}

uint64_t elf_dynamic_address(const struct elf_file *file, int64_t tag)
{
	uint64_t address = 0;

	dynamic_find(file, tag, &address);
	return address;
}

static struct cursor relocations(const struct elf_file *file)
{
	struct cursor data = elf_memory_at(file, elf_dynamic(file, DT_RELA));

	return cursor_slice(&data, elf_dynamic(file, DT_RELASZ));
}

static bool relative_next(struct cursor *entries, Elf64_Rela *ret)
{
	for (const uint8_t *bytes; (bytes = cursor_bytes(entries, sizeof(*ret)));) {
		memcpy(ret, bytes, sizeof(*ret));
		if (ELF64_R_TYPE(ret->r_info) == NATIVE_RELATIVE)
			return true;
	}
	return false;
}

/* lld keeps a pointer only in its relocation, and leaves in its place what the object file had. */
uint64_t elf_pointer_at(const struct elf_file *file, uint64_t address)
{
	struct cursor data = elf_memory_at(file, address), entries;
	Elf64_Rela entry;

	for (entries = relocations(file); relative_next(&entries, &entry);)
		if (entry.r_offset == address)
			return entry.r_addend;
	return cursor_u64(&data);
}

void elf_load_words(const struct elf_file *file, uint64_t address, size_t count,
		    struct loaded_words *ret)
{
	struct cursor data = elf_memory_at(file, address);
	Elf64_Rela entry;

	ret->address = address;
	while (ret->words.count < count && cursor_left(&data) >= 8)
		vector_push(&ret->words, cursor_u64(&data));
	for (struct cursor entries = relocations(file); relative_next(&entries, &entry);)
		if ((entry.r_offset - address) / 8 < ret->words.count)
			ret->words.items[(entry.r_offset - address) / 8] = entry.r_addend;
}

uint64_t elf_find_pointer(const struct elf_file *file, uint64_t target, uint64_t from)
{
	uint64_t best = UINT64_MAX;
	Elf64_Rela entry;

	for (struct cursor entries = relocations(file); relative_next(&entries, &entry);)
		if ((uint64_t)entry.r_addend == target && entry.r_offset >= from)
			best = MIN(best, entry.r_offset);
	vector_foreach(segment, &file->segments) {
		uint64_t address = ROUND_UP(MAX(from, segment->p_vaddr), 8);
		struct cursor data =
			cursor_at(elf_range(file, segment->p_offset, segment->p_filesz),
				  address - segment->p_vaddr);

		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
			continue;
		for (; !data.failed && address < best; address += 8)
			if (cursor_u64(&data) == target)
				best = address;
	}
	return best == UINT64_MAX ? 0 : best;
}

void elf_list_code_pointers(const struct elf_file *file, struct u64_vector *ret)
{
	size_t words_left = cursor_left(&file->image) / 8;
	Elf64_Rela entry;

	for (struct cursor entries = relocations(file); relative_next(&entries, &entry);)
		if (elf_code_segment(file, entry.r_addend))
			vector_push(ret, entry.r_addend);
	vector_foreach(segment, &file->segments) {
		struct cursor data =
			cursor_at(elf_range(file, segment->p_offset, segment->p_filesz),
				  -segment->p_vaddr % 8);

		/* In a file that can be loaded anywhere, constant data has no pointers. */
		if (segment->p_type != PT_LOAD ||
		    (file->header.e_type != ET_EXEC && !(segment->p_flags & PF_W)))
			continue;
		for (; words_left && cursor_left(&data) >= 8; words_left--) {
			uint64_t word = cursor_u64(&data);

			if (elf_code_segment(file, word))
				vector_push(ret, word);
		}
	}
	u64_vector_sort_unique(ret);
}

/* An iterator over the defined and named symbols of .symtab and .dynsym. It starts zeroed. */
struct symbol_iterator {
	Elf_Scn *section;
	struct cursor entries;
	struct cursor strings;
	GElf_Sym entry;
};

static bool symbol_table_next(const struct elf_file *file, struct symbol_iterator *iterator)
{
	while ((iterator->section = elf_nextscn(file->elf, iterator->section))) {
		GElf_Shdr header, strings;

		if (!gelf_getshdr(iterator->section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) ||
		    !gelf_getshdr(elf_getscn(file->elf, header.sh_link), &strings))
			continue;
		iterator->strings = elf_range(file, strings.sh_offset, strings.sh_size);
		while (cursor_left(&iterator->strings) && iterator->strings.end[-1])
			iterator->strings.end--;
		iterator->entries = elf_range(file, header.sh_offset, header.sh_size);
		return true;
	}
	return false;
}

/* gelf_getsym() would double the time of a pass over the symbols. */
static inline bool entry_next(const struct elf_file *file, struct symbol_iterator *iterator)
{
	bool is_wide = file->header.e_ident[EI_CLASS] == ELFCLASS64;
	const uint8_t *bytes =
		cursor_bytes(&iterator->entries, is_wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
	Elf32_Sym narrow;

	if (!bytes)
		return false;
	if (is_wide) {
		memcpy(&iterator->entry, bytes, sizeof(Elf64_Sym));
		return true;
	}
	memcpy(&narrow, bytes, sizeof(narrow));
	iterator->entry = (GElf_Sym){ .st_name = narrow.st_name,
				      .st_info = narrow.st_info,
				      .st_shndx = narrow.st_shndx,
				      .st_value = narrow.st_value,
				      .st_size = narrow.st_size };
	return true;
}

static inline bool symbol_next(const struct elf_file *file, struct symbol_iterator *iterator,
			       struct elf_symbol *ret)
{
	const GElf_Sym *entry = &iterator->entry;

	do {
		while (entry_next(file, iterator)) {
			int type = GELF_ST_TYPE(entry->st_info);

			if (entry->st_shndx == SHN_UNDEF || !entry->st_name ||
			    entry->st_name >= cursor_left(&iterator->strings))
				continue;
			*ret = (struct elf_symbol){
				.name = (const char *)iterator->strings.position + entry->st_name,
				.address = entry->st_value,
				.size = MIN(entry->st_size, UINT32_MAX),
				.binding = GELF_ST_BIND(entry->st_info),
				.is_function = type == STT_FUNC || type == STT_GNU_IFUNC,
			};
			return true;
		}
	} while (symbol_table_next(file, iterator));
	return false;
}

void elf_symbols_visit(const struct elf_file *file, const struct elf_file *program,
		       void (*visit)(const struct elf_symbol *symbol, void *context), void *context)
{
	struct elf_symbol symbol;

	for (struct symbol_iterator iterator = {}; symbol_next(file, &iterator, &symbol);)
		if ((symbol.is_function || GELF_ST_TYPE(iterator.entry.st_info) == STT_NOTYPE) &&
		    elf_code_segment(program, symbol.address))
			visit(&symbol, context);
}

void elf_variables_visit(const struct elf_file *file,
			 void (*visit)(const struct elf_symbol *symbol, void *context),
			 void *context)
{
	struct elf_symbol symbol;

	for (struct symbol_iterator iterator = {}; symbol_next(file, &iterator, &symbol);)
		if (GELF_ST_TYPE(iterator.entry.st_info) == STT_OBJECT)
			visit(&symbol, context);
}

static struct elf_symbol symbol_find(const struct elf_file *file, const char *name, int type)
{
	struct elf_symbol symbol;

	for (struct symbol_iterator iterator = {}; symbol_next(file, &iterator, &symbol);)
		if (GELF_ST_TYPE(iterator.entry.st_info) == type && text_equal(symbol.name, name))
			return symbol;
	return (struct elf_symbol){};
}

struct elf_symbol elf_variable(const struct elf_file *file, const char *name)
{
	return symbol_find(file, name, STT_OBJECT);
}

struct elf_symbol elf_function(const struct elf_file *file, const char *name)
{
	return symbol_find(file, name, STT_FUNC);
}

#include "symbolize/runtimes/variables.h"

static bool table_has_variable(struct elf_file *file, const char *table, const char *texts,
			       const char *name, uint64_t least, uint64_t most)
{
	struct cursor symbols = elf_section(file, table).data;
	struct cursor strings = elf_section(file, texts).data, text;
	size_t size = strlen(name) + 1;
	Elf64_Sym symbol;

	for (const uint8_t *bytes; (bytes = cursor_bytes(&symbols, sizeof(symbol)));) {
		memcpy(&symbol, bytes, sizeof(symbol));
		if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT ||
		    symbol.st_size - least > most - least || symbol.st_shndx == SHN_UNDEF)
			continue;
		text = cursor_at(strings, symbol.st_name);
		if (cursor_left(&text) >= size && memcmp(text.position, name, size) == 0)
			return true;
	}
	return false;
}

bool variable_exists(struct elf_file *file, const char *name, uint64_t least, uint64_t most)
{
	return table_has_variable(file, ".dynsym", ".dynstr", name, least, most) ||
	       table_has_variable(file, ".symtab", ".strtab", name, least, most);
}

bool variable_is_exported(struct elf_file *file, const char *name, uint64_t size)
{
	return table_has_variable(file, ".dynsym", ".dynstr", name, size, size);
}

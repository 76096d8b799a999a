#include "symbolize/runtimes/variables.h"

bool variable_exists(struct elf_file *file, const char *name, uint64_t least, uint64_t most)
{
	static const char *const tables[][2] = { { ".dynsym", ".dynstr" },
						 { ".symtab", ".strtab" } };
	size_t size = strlen(name) + 1;
	Elf64_Sym symbol;

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		struct cursor symbols = elf_section(file, tables[i][0]).data;
		struct cursor strings = elf_section(file, tables[i][1]).data, text;

		for (const uint8_t *bytes; (bytes = cursor_bytes(&symbols, sizeof(symbol)));) {
			memcpy(&symbol, bytes, sizeof(symbol));
			if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT ||
			    symbol.st_size - least > most - least || symbol.st_shndx == SHN_UNDEF)
				continue;
			text = cursor_at(strings, symbol.st_name);
			if (cursor_left(&text) >= size && memcmp(text.position, name, size) == 0)
				return true;
		}
	}
	return false;
}

#include "symbolize/runtimes/labels.h"

#include <stdio.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "symbolize/runtimes/tls.h"
#include "symbolize/unwind/go_rules.h"

#define CONTEXT_SYMBOL "otel_thread_ctx_v1"

/* Go's build information has its version's text here, if it has the flag. */
#define GO_INFO_FLAGS 15
#define GO_INFO_IS_INLINE 2
#define GO_INFO_VERSION 32

#define GO_FIRST_WITH_LIST 24

struct context_symbol {
	uint64_t index; /* or 0 */
	bool is_defined;
	uint64_t offset;
};

static bool is_program(const struct elf_file *file)
{
	return file->header.e_type == ET_EXEC || elf_dynamic(file, DT_FLAGS_1) & DF_1_PIE ||
	       elf_dynamic_address(file, DT_DEBUG);
}

/* A program's own block lies just below the thread pointer on x86-64, and above it on arm64. */
static uint64_t block_distance(const GElf_Phdr *block)
{
	uint64_t mask = (block->p_align ?: 1) - 1;

	return ARCH_HAS_LINK_REGISTER ?
		       16 + ((block->p_vaddr - 16) & mask) :
		       -(block->p_memsz + (-(block->p_vaddr + block->p_memsz) & mask));
}

static struct context_symbol symbol_find(struct elf_file *file)
{
	struct cursor symbols = elf_section(file, ".dynsym").data;
	struct cursor strings = elf_section(file, ".dynstr").data;
	const uint8_t *bytes;
	Elf64_Sym symbol;

	for (uint64_t index = 0; (bytes = cursor_bytes(&symbols, sizeof(symbol))); index++) {
		struct cursor name;

		memcpy(&symbol, bytes, sizeof(symbol));
		name = cursor_at(strings, symbol.st_name);
		if (ELF64_ST_TYPE(symbol.st_info) == STT_TLS &&
		    cursor_left(&name) >= sizeof(CONTEXT_SYMBOL) &&
		    memcmp(name.position, CONTEXT_SYMBOL, sizeof(CONTEXT_SYMBOL)) == 0)
			return (struct context_symbol){ .index = index,
							.is_defined = symbol.st_shndx != SHN_UNDEF,
							.offset = symbol.st_value };
	}
	return (struct context_symbol){};
}

/* A library that binds the symbol to itself has a relocation with only its offset. */
static bool slot_is_of(const struct tls_slot *slot, struct context_symbol symbol)
{
	if (slot->symbol)
		return slot->symbol == symbol.index && !slot->addend;
	return symbol.is_defined && slot->access != TLS_MODULE_SLOT &&
	       slot->addend == symbol.offset;
}

static struct label_source context_source(struct elf_file *file)
{
	_cleanup_(vector_freep) struct tls_slot_vector slots = {};
	const GElf_Phdr *block = elf_segment(file, PT_TLS);
	struct context_symbol symbol = symbol_find(file);
	struct label_source source = { .kind = LABELS_OPENTELEMETRY };

	if (!symbol.index)
		return (struct label_source){};
	if (symbol.is_defined && block && is_program(file)) {
		source.access = TLS_FIXED;
		source.place = block_distance(block) + symbol.offset;
	}
	tls_slots_list(file, &slots);
	vector_foreach(slot, &slots) {
		if (source.access || !slot_is_of(slot, symbol))
			continue;
		source.access = slot->access;
		source.place = slot->address;
	}
	source.is_musl = tls_is_for_musl(file);
	return source.access ? source : (struct label_source){};
}

/* The 26 of "go1.26.1" or "devel go1.26-...", or 0. */
static unsigned long go_minor_version(struct elf_file *file)
{
	struct cursor info = elf_section(file, ".go.buildinfo").data;
	struct cursor flags = cursor_at(info, GO_INFO_FLAGS),
		      text = cursor_at(info, GO_INFO_VERSION);
	size_t length = cursor_uleb(&text);
	char version[32] = "";
	const char *number;

	if (!(cursor_u8(&flags) & GO_INFO_IS_INLINE) || !cursor_left(&text))
		return 0;
	memcpy(version, text.position, MIN(MIN(length, cursor_left(&text)), sizeof(version) - 1));
	number = strstr(version, "go1.");
	return number ? strtoul(number + strlen("go1."), NULL, 10) : 0;
}

/*
 * Go's own variable is the first of the block that has no initial value. go_thread() checks the
 * guess.
 */
static struct label_source go_source(struct elf_file *file)
{
	const GElf_Phdr *block = elf_segment(file, PT_TLS);
	unsigned long minor = go_minor_version(file);
	struct label_source source = { .kind = minor >= GO_FIRST_WITH_LIST ? LABELS_GO_LIST :
									     LABELS_GO_MAP };
	struct go_table table;

	if (!minor || go_table_find(file, &table) ||
	    !go_label_offsets(file, &table, &source.go_current, &source.go_labels))
		return (struct label_source){};
	if (is_program(file) && (block || !ARCH_HAS_LINK_REGISTER)) {
		source.access = TLS_FIXED;
		source.place = block ? block_distance(block) + ROUND_UP(block->p_filesz, 8) : -8UL;
	}
	return source;
}

struct label_source label_source_find(struct elf_file *file)
{
	struct label_source source =
		elf_is_native(file) ? go_source(file) : (struct label_source){};

	return source.kind || !elf_is_native(file) ? source : context_source(file);
}

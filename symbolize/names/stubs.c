#include "symbolize/names/stubs.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"
#include "symbolize/names/plt.h"
#include "symbolize/unwind/instruction.h"

/* endbr64 or bti, and the jump. */
#define MAX_ENTRY_SIZE 16

static const char *const plt_sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

struct symbol_search {
	const struct elf_file *file;
	uint64_t address;
	const char *name;
	size_t count; /* of the distinct entry points that lead there */
	uint64_t entry;
};

static bool is_plainer(const char *name, const char *than)
{
	return !than || strspn(name, "_") < strspn(than, "_");
}

static const char *dynamic_string(const struct elf_file *file, uint64_t offset)
{
	struct cursor text = cursor_at(elf_memory_at(file, elf_dynamic(file, DT_STRTAB)), offset);

	return cursor_string(&text);
}

static void resolver_offer(const struct elf_symbol *symbol, void *context)
{
	struct symbol_search *search = context;

	if (symbol->address == search->address && is_plainer(symbol->name, search->name))
		search->name = symbol->name;
}

/* A relocation with no symbol gives the resolver of an indirect function, which has its name. */
static const char *relocation_name(const struct elf_file *file, const Elf64_Rela *relocation)
{
	struct symbol_search search = { .address = relocation->r_addend };
	struct cursor symbol = cursor_at(elf_memory_at(file, elf_dynamic(file, DT_SYMTAB)),
					 ELF64_R_SYM(relocation->r_info) * sizeof(Elf64_Sym));

	if (ELF64_R_SYM(relocation->r_info))
		return dynamic_string(file, cursor_u32(&symbol));
	elf_symbols_visit(file, file, resolver_offer, &search);
	return search.name;
}

static const char *stub_name(struct elf_file *file, const struct plt_stub *stub)
{
	static const char *const sections[] = { ".rela.plt", ".rela.dyn", ".rela.iplt" };
	Elf64_Rela relocation;

	for (size_t i = 0; i < (stub->slot ? ARRAY_SIZE(sections) : 1); i++) {
		struct cursor entries = elf_section(file, sections[i]).data;

		if (!stub->slot)
			cursor_bytes(&entries, stub->index * sizeof(relocation));
		for (const uint8_t *bytes; (bytes = cursor_bytes(&entries, sizeof(relocation)));) {
			memcpy(&relocation, bytes, sizeof(relocation));
			if (!stub->slot || relocation.r_offset == stub->slot)
				return relocation_name(file, &relocation);
		}
	}
	return NULL;
}

static void section_resolve(struct elf_file *file, const struct elf_section *plt,
			    struct queries *queries)
{
	size_t end = boundary_note(queries, plt->address + cursor_left(&plt->data));

	for (size_t i = boundary_note(queries, plt->address); i < end; i++) {
		struct query *query = &queries->items[i];
		struct plt_stub stub;
		const char *name;

		if (query->best.name)
			continue;
		/*
		 * One unwind record covers the whole section, so the header's name must not spread.
		 */
		if (!plt_stub_find(plt, query->spot.address, &stub))
			stub = (struct plt_stub){ .start = query->spot.address,
						  .end = query->spot.address + 1,
						  .index = UINT32_MAX };
		spot_narrow(&query->spot, stub.start, stub.end);
		name = i && query[-1].best.address == stub.start ? query[-1].best.name :
								   stub_name(file, &stub);
		if (name && *name)
			query->best = (struct elf_symbol){
				.name = name,
				.address = stub.start,
				.size = stub.end - stub.start,
				.binding = BINDING_STUB,
				.is_function = true,
			};
	}
}

void stubs_resolve(struct elf_file *file, struct queries *queries)
{
	for (size_t i = 0; elf_is_native(file) && i < ARRAY_SIZE(plt_sections); i++) {
		struct elf_section plt = elf_section(file, plt_sections[i]);

		if (!plt.data.failed)
			section_resolve(file, &plt, queries);
	}
}

const char *stub_symbol(struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < ARRAY_SIZE(plt_sections); i++) {
		struct elf_section plt = elf_section(file, plt_sections[i]);
		struct plt_stub stub;

		if (address - plt.address < cursor_left(&plt.data) &&
		    plt_stub_find(&plt, address, &stub))
			return stub_name(file, &stub);
	}
	return NULL;
}

static void entry_offer(const struct elf_symbol *symbol, void *context)
{
	struct symbol_search *search = context;
	struct instruction instruction;

	for (uint64_t at = 0; at < symbol->size && symbol->size <= MAX_ENTRY_SIZE &&
			      instruction_at(search->file, symbol->address + at, &instruction);
	     at += instruction.length) {
		if (instruction.flow != FLOW_JUMP || instruction.target != search->address)
			continue;
		search->count += symbol->address != search->entry;
		search->entry = symbol->address;
		if (is_plainer(symbol->name, search->name))
			search->name = symbol->name;
	}
}

void vdso_bodies_resolve(struct elf_file *file, struct queries *queries)
{
	if (!text_after(dynamic_string(file, elf_dynamic(file, DT_SONAME)), "linux-vdso.so"))
		return;
	vector_foreach(query, queries) {
		struct symbol_search search = { .file = file, .address = query->best.address };

		if (query->best.name || !search.address)
			continue;
		elf_symbols_visit(file, file, entry_offer, &search);
		if (search.count == 1)
			query->best.name = search.name;
	}
}

#include "preload/rebind.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "preload/loaded.h"

#ifdef __x86_64__
#define HOLDS_ADDRESS(type) \
	((type) == R_X86_64_64 || (type) == R_X86_64_GLOB_DAT || (type) == R_X86_64_JUMP_SLOT)
#else
#define HOLDS_ADDRESS(type) \
	((type) == R_AARCH64_ABS64 || (type) == R_AARCH64_GLOB_DAT || (type) == R_AARCH64_JUMP_SLOT)
#endif

struct pass {
	const struct rebindings *rebindings;
	uintptr_t lowest, highest; /* of the originals */
	bool has_failed;
};

/* Read-only pages, which are writable from the first change until they are closed. */
struct pages {
	uintptr_t start, end;
	int protection;
	bool is_open;
};

void rebindings_add(struct rebindings *rebindings, struct rebinding rebinding)
{
	if (rebinding.original && rebindings->count < MAX_REBINDINGS)
		rebindings->items[rebindings->count++] = rebinding;
}

/* Returns 0 if @address, which @symbol of @loaded resolves to, is not a wrapped function. */
static uintptr_t wrapper_of(const struct pass *pass, const struct loaded *loaded,
			    const Elf64_Sym *symbol, uintptr_t address)
{
	const struct rebinding *items = pass->rebindings->items;

	if (address < pass->lowest || address > pass->highest)
		return 0;
	for (size_t i = 0; i < pass->rebindings->count; i++)
		if ((uintptr_t)items[i].original == address &&
		    (!items[i].name || strcmp(items[i].name, loaded->names + symbol->st_name) == 0))
			return (uintptr_t)items[i].wrapper;
	return 0;
}

static uintptr_t page_start(uintptr_t address)
{
	return address & -(uintptr_t)getpagesize();
}

static bool pages_open(struct pages *pages)
{
	pages->is_open =
		pages->is_open || !mprotect((void *)pages->start, pages->end - pages->start,
					    pages->protection | PROT_WRITE);
	return pages->is_open;
}

static void pages_close(const struct pages *pages)
{
	if (pages->is_open)
		mprotect((void *)pages->start, pages->end - pages->start, pages->protection);
}

/*
 * On arm64 the symbols share a segment with the code, and a hardened service may have no page both
 * writable and executable. Linkers put relocations between symbols and code, so a page that ends
 * before those do need not be executable.
 */
static struct pages symbol_pages(const struct loaded *loaded, size_t count)
{
	const Elf64_Phdr *segment =
		loaded_segment(loaded->info, PT_LOAD, (uintptr_t)loaded->symbols);
	uintptr_t calls = (uintptr_t)loaded->of_calls.items;
	struct pages pages = { .start = page_start((uintptr_t)loaded->symbols),
			       .end = page_start((uintptr_t)(loaded->symbols + count) - 1) +
				      getpagesize(),
			       .protection = PROT_READ };

	if (segment->p_flags & PF_W)
		pages.protection |= PROT_WRITE;
	if (segment->p_flags & PF_X &&
	    (calls < pages.end || loaded_segment(loaded->info, PT_LOAD, calls) != segment))
		pages.protection |= PROT_EXEC;
	return pages;
}

static void symbols_rebind(struct pass *pass, const struct loaded *loaded)
{
	size_t count = loaded_symbol_count(loaded->info);
	struct pages pages = symbol_pages(loaded, count);
	uintptr_t base = loaded->info->dlpi_addr;

	for (Elf64_Sym *symbol = loaded->symbols; symbol < loaded->symbols + count; symbol++) {
		uintptr_t wrapper = wrapper_of(pass, loaded, symbol, base + symbol->st_value);

		if (!wrapper || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
			continue;
		if (pages_open(&pages))
			__atomic_store_n(&symbol->st_value, wrapper - base, __ATOMIC_RELAXED);
		else
			pass->has_failed = true;
	}
	pages_close(&pages);
}

/* The loader protects only those pages of the RELRO segment that it fills to their end. */
static bool slot_open(const struct dl_phdr_info *info, uintptr_t slot, struct pages *relro)
{
	const Elf64_Phdr *header = loaded_segment(info, PT_GNU_RELRO, slot);

	if (header) {
		relro->start = page_start(info->dlpi_addr + header->p_vaddr);
		relro->end = page_start(info->dlpi_addr + header->p_vaddr + header->p_memsz);
		if (slot < relro->end)
			return pages_open(relro);
	}
	header = loaded_segment(info, PT_LOAD, slot);
	return header && header->p_flags & PF_W;
}

static void slots_rebind(struct pass *pass, const struct loaded *loaded,
			 struct relocations relocations)
{
	const struct dl_phdr_info *info = loaded->info;
	struct pages relro = { .protection = PROT_READ };

	for (size_t i = 0; i < relocations.count; i++) {
		uintptr_t slot = info->dlpi_addr + relocations.items[i].r_offset, wrapper;

		if (!HOLDS_ADDRESS(ELF64_R_TYPE(relocations.items[i].r_info)) ||
		    slot % sizeof(slot))
			continue;
		wrapper = wrapper_of(pass, loaded,
				     &loaded->symbols[ELF64_R_SYM(relocations.items[i].r_info)],
				     *(const uintptr_t *)slot);
		if (wrapper && slot_open(info, slot, &relro))
			__atomic_store_n((uintptr_t *)slot, wrapper, __ATOMIC_RELAXED);
		else if (wrapper)
			pass->has_failed = true;
	}
	pages_close(&relro);
}

static bool defines_any(const struct dl_phdr_info *info, const struct rebindings *rebindings)
{
	for (size_t i = 0; i < rebindings->count; i++)
		if (loaded_segment(info, PT_LOAD, (uintptr_t)rebindings->items[i].original))
			return true;
	return false;
}

static int object_rebind(struct dl_phdr_info *info, size_t size, void *context)
{
	struct loaded loaded = loaded_read(info);
	struct pass *pass = context;

	(void)size;
	if (!loaded.symbols || !loaded.names)
		return 0;
	if (defines_any(info, pass->rebindings))
		symbols_rebind(pass, &loaded);
	slots_rebind(pass, &loaded, loaded.of_data);
	slots_rebind(pass, &loaded, loaded.of_calls);
	return 0;
}

bool rebindings_apply(const struct rebindings *rebindings)
{
	struct pass pass = { .rebindings = rebindings, .lowest = UINTPTR_MAX };

	for (size_t i = 0; i < rebindings->count; i++) {
		pass.lowest = MIN(pass.lowest, (uintptr_t)rebindings->items[i].original);
		pass.highest = MAX(pass.highest, (uintptr_t)rebindings->items[i].original);
	}
	dl_iterate_phdr(object_rebind, &pass);
	return !pass.has_failed;
}

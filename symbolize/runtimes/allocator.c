/*
 * A breakpoint in the middle of an instruction would corrupt the program. So each site is a
 * function's symbol, or is reached by decoding onwards from one.
 */
#include "symbolize/runtimes/allocator.h"

#include <errno.h>

#include "base/cleanup.h"
#include "base/interner.h"
#include "base/text.h"
#include "symbolize/names/stubs.h"
#include "symbolize/unwind/cfi_records.h"
#include "symbolize/unwind/instruction.h"

#define MAX_INSTRUCTIONS 200000

struct known_function {
	const char *name;
	enum probe_role role;
};

/* Allocators that are linked in beside libc's put one of these before each name. */
static const char *const prefixes[] = { "je_", "_rjem_", "tc_", "mi_" };

static const struct known_function known_functions[] = {
	{ "malloc", PROBE_MALLOC },
	{ "valloc", PROBE_MALLOC },
	{ "pvalloc", PROBE_MALLOC },
	{ "mallocx", PROBE_MALLOC },
	{ "mi_zalloc", PROBE_MALLOC },
	{ "mi_malloc_aligned", PROBE_MALLOC },
	{ "mi_zalloc_aligned", PROBE_MALLOC },
	{ "calloc", PROBE_CALLOC },
	{ "realloc", PROBE_REALLOC },
	{ "rallocx", PROBE_REALLOC },
	{ "mi_realloc_aligned", PROBE_REALLOC },
	{ "reallocarray", PROBE_REALLOCARRAY },
	{ "memalign", PROBE_MEMALIGN },
	{ "aligned_alloc", PROBE_MEMALIGN },
	{ "posix_memalign", PROBE_POSIX_MEMALIGN },
	{ "free", PROBE_FREE },
	{ "free_sized", PROBE_FREE },
	{ "free_aligned_sized", PROBE_FREE },
	{ "dallocx", PROBE_FREE },
	{ "sdallocx", PROBE_FREE },
};

/* How the names of all forms of C++'s global new and delete begin. */
static const struct known_function operators[] = {
	{ "_Znwm", PROBE_MALLOC },
	{ "_Znam", PROBE_MALLOC },
	{ "_ZdlPv", PROBE_FREE },
	{ "_ZdaPv", PROBE_FREE },
};

/* What may follow there. Placement forms, and a program's own, are no part of the allocator. */
static const char *const operator_arguments[] = { "m", "St11align_val_t", "RKSt9nothrow_t" };

struct search {
	struct elf_file *file;
	struct allocator_sites sites; /* by address until the end */
	uint64_t memset;	      /* its address, or 0 */
	bool has_malloc;
	bool has_free;

	struct interner seen; /* addresses */
	struct u64_vector pending;
	size_t decoded;
};

static enum probe_role operator_role(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
		const char *rest = text_after(name, operators[i].name);

		for (size_t j = 0; rest && j < ARRAY_SIZE(operator_arguments); j++)
			rest = text_after(rest, operator_arguments[j]) ?: rest;
		if (rest && !*rest)
			return operators[i].role;
	}
	return PROBE_ROLES;
}

static enum probe_role function_role(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(known_functions); i++)
		if (text_equal(name, known_functions[i].name))
			return known_functions[i].role;
	return operator_role(name);
}

/* The first role of an address stands, and entries are added first. */
static void site_add(struct search *search, uint64_t address, enum probe_role role)
{
	if (search->sites.count > MAX_PROBE_SITES)
		return;
	vector_foreach(site, &search->sites)
		if (site->offset == address)
			return;
	vector_push(&search->sites, (struct allocator_site){ .offset = address, .role = role });
}

static void symbol_note(const struct elf_symbol *symbol, void *context)
{
	struct search *search = context;
	const char *name = symbol->name;
	enum probe_role role;

	if (!symbol->is_function)
		return;
	if (text_equal(name, "memset"))
		search->memset = symbol->address;
	for (size_t i = 0; i < ARRAY_SIZE(prefixes) && name == symbol->name; i++)
		name = text_after(name, prefixes[i]) ?: name;
	role = function_role(name);
	if (role == PROBE_ROLES && name != symbol->name)
		role = function_role(symbol->name);
	if (role == PROBE_ROLES)
		return;
	search->has_malloc |= text_equal(name, "malloc");
	search->has_free |= text_equal(name, "free");
	site_add(search, symbol->address, role);
}

static bool is_entry(const struct search *search, uint64_t address)
{
	vector_foreach(site, &search->sites)
		if (site->offset == address)
			return site->role < PROBE_RETURN;
	return false;
}

/* The end of the function that holds @address, by its CFI; or 0. */
static uint64_t function_end(const struct elf_file *file, uint64_t address)
{
	_cleanup_(cfi_records_deinit) struct cfi_records records = {};

	cfi_records_near(&records, file, &(struct u64_vector){ .items = &address, .count = 1 });
	vector_foreach(function, &records.functions)
		if (function->start <= address && address < function->end)
			return function->end;
	return 0;
}

static bool is_new(struct search *search, uint64_t address)
{
	if (interner_find(&search->seen, &address, sizeof(address)) != INTERNER_MISSING)
		return false;
	interner_add(&search->seen, &address, sizeof(address));
	return true;
}

/*
 * A library reaches even its own functions through the PLT, if it exports them. In a static program
 * the stub of memset has the name of its resolver.
 */
static void jump_follow(struct search *search, uint64_t address,
			const struct instruction *instruction, bool zeroes)
{
	const char *stub = stub_symbol(search->file, instruction->target);
	uint64_t target = stub ? elf_function(search->file, stub).address : instruction->target;
	bool is_to_memset = stub ? strstr(stub, "memset") != NULL : target == search->memset;

	if (zeroes && is_to_memset && instruction->flow == FLOW_JUMP)
		site_add(search, address, PROBE_TAIL_CALL);
	else if (target && !is_entry(search, target))
		vector_push(&search->pending, target);
}

static void exit_note(struct search *search, uint64_t address,
		      const struct instruction *instruction, bool zeroes)
{
	if (instruction->flow == FLOW_RETURN)
		site_add(search, address, PROBE_RETURN);
	else if (instruction->flow == FLOW_JUMP_INDIRECT && zeroes)
		site_add(search, address, PROBE_TAIL_CALL);
	else if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH)
		jump_follow(search, address, instruction, zeroes);
}

/* A function's end keeps a call that never returns from leading into the next function. */
static void block_follow(struct search *search, uint64_t address, bool zeroes)
{
	uint64_t end = function_end(search->file, address);
	struct instruction instruction;

	while ((!end || address < end) && search->decoded++ < MAX_INSTRUCTIONS &&
	       is_new(search, address) && instruction_at(search->file, address, &instruction)) {
		exit_note(search, address, &instruction, zeroes);
		if (instruction_ends_block(&instruction))
			return;
		address += instruction.length;
		if (is_entry(search, address))
			return;
	}
}

/* Follows jumps and no calls, so it finds each return that has the entry's stack pointer. */
static void exits_find(struct search *search, size_t entries, bool zeroes)
{
	for (size_t i = 0; i < entries; i++) {
		struct allocator_site site = search->sites.items[i];

		if (site.role != PROBE_FREE && (site.role == PROBE_CALLOC) == zeroes)
			vector_push(&search->pending, site.offset);
	}
	while (search->pending.count && search->decoded < MAX_INSTRUCTIONS)
		block_follow(search, search->pending.items[--search->pending.count], zeroes);
}

static int site_compare(const void *a, const void *b)
{
	return COMPARE(((const struct allocator_site *)a)->offset,
		       ((const struct allocator_site *)b)->offset);
}

static void search_deinit(struct search *search)
{
	vector_free(&search->sites);
	vector_free(&search->pending);
	interner_deinit(&search->seen);
}

int allocator_sites_find(struct elf_file *file, struct allocator_sites *ret)
{
	_cleanup_(search_deinit) struct search search = { .file = file };
	size_t entries;

	elf_symbols_visit(file, file, symbol_note, &search);
	if (!search.has_malloc || !search.has_free)
		return 0;
	entries = search.sites.count;
	exits_find(&search, entries, true);
	exits_find(&search, entries, false);
	if (search.sites.count > MAX_PROBE_SITES || search.decoded >= MAX_INSTRUCTIONS)
		return -EFBIG;
	vector_foreach(site, &search.sites) {
		const GElf_Phdr *segment = elf_code_segment(file, site->offset);

		if (segment)
			vector_push(ret, (struct allocator_site){ .offset = site->offset -
									    segment->p_vaddr +
									    segment->p_offset,
								  .role = site->role });
	}
	vector_sort(ret, site_compare);
	return 0;
}

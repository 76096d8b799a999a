#include "symbolize/names/kallsyms.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "base/ranges.h"
#include "base/text.h"

#define RANK_END UINT8_MAX
#define MAX_SYMBOLS (2UL << 20)

/* kallsyms gives no sizes. Outside the built-in kernel, nothing further than this is believed. */
#define MAX_FUNCTION_SIZE (128 * KIB)
#define SMALLEST_PAGE 4096

static void others_free(struct kallsyms *table)
{
	vector_free(&table->symbols);
	vector_free(&table->names);
	interner_deinit(&table->modules);
}

void kallsyms_deinit(struct kallsyms *table)
{
	packed_symbols_deinit(&table->built_in);
	others_free(table);
	*table = (struct kallsyms){};
}

static int symbol_compare(const void *a, const void *b)
{
	const struct kernel_symbol *first = a, *second = b;

	return COMPARE(first->address, second->address)	  ?:
		       COMPARE(second->rank, first->rank) ?:
							    COMPARE(first->name, second->name);
}

/* Labels of sections share their address with a function. */
static bool is_section_label(const char *name)
{
	return text_ends_with(name, "_text_start") || text_ends_with(name, "_text_end") ||
	       text_equal(name, "_text") || text_equal(name, "_stext");
}

/* A line is "ADDRESS TYPE NAME", and then a tab and "[MODULE]" for one that is not built in. */
static void line_add(struct kallsyms *table, char *line, struct range *text)
{
	struct kernel_symbol symbol = { .name = table->names.count };
	char *rest, *name, *module;
	bool is_code;

	symbol.address = strtoull(line, &rest, 16);
	if (!symbol.address || kallsyms_is_built_in(table, symbol.address) || strlen(rest) < 4)
		return;
	is_code = strchr("tTwW", rest[1]);
	rest += 3;
	name = strsep(&rest, "\t\n");
	module = rest && *rest == '[' ? strtok_r(rest, "[]", &rest) : NULL;
	if (!module && text_equal(name, "_stext"))
		text->first = symbol.address;
	if (!module && text_equal(name, "_etext"))
		text->end = symbol.address;

	/* The padding before a function has a symbol of its own, which would double the table. */
	if (text_after(name, "__pfx_") || text_after(name, "__cfi_") || *name == '$' ||
	    (!is_code && !module))
		return;
	if (module)
		symbol.module = MIN(interner_add_string(&table->modules, module), UINT16_MAX);
	if (!is_code || text_equal(name, "_etext") || text_equal(name, "_einittext")) {
		symbol.rank = RANK_END;
	} else {
		symbol.rank = is_section_label(name);
		buffer_append(&table->names, name, strlen(name) + 1);
	}
	vector_push(&table->symbols, symbol);
}

bool kallsyms_is_readable(void)
{
	_cleanup_(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024];

	/* Per-CPU variables come first, and may lie at 0. */
	while (file && fgets(line, sizeof(line), file))
		if (strcasestr(line, " t "))
			return strtoull(line, NULL, 16) != 0;
	return false;
}

uint64_t kallsyms_text_start(void)
{
	_cleanup_(fclosep) FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (file && fgets(line, sizeof(line), file))
		if (text_ends_with(line, " _stext\n"))
			return strtoull(line, NULL, 16);
	return 0;
}

static void built_in_pack(struct kallsyms *table, struct range text)
{
	typeof(table->symbols) all = table->symbols;
	struct buffer names = table->names;

	table->text_start = text.first;
	table->text_end = text.end;
	table->symbols = (typeof(all)){};
	table->names = (struct buffer){};
	vector_foreach(symbol, &all) {
		const char *name =
			symbol->rank == RANK_END ? "" : (char *)names.items + symbol->name;

		if (kallsyms_is_built_in(table, symbol->address)) {
			packed_symbols_add(&table->built_in, symbol->address - text.first, name);
			continue;
		}
		symbol->name = table->names.count;
		buffer_append(&table->names, name, strlen(name) + 1);
		vector_push(&table->symbols, *symbol);
	}
	packed_symbols_end(&table->built_in);
	vector_free(&all);
	vector_free(&names);
}

/* Each trampoline and dispatcher would seem to go on over those that were left out. */
static void unbounded_bpf_drop(struct kallsyms *table)
{
	vector_foreach(symbol, &table->symbols)
		if (symbol->rank != RANK_END &&
		    text_equal(interner_get(&table->modules, symbol->module), "bpf") &&
		    !text_after((const char *)table->names.items + symbol->name, "bpf_prog_"))
			symbol->rank = RANK_END;
}

void kallsyms_load(struct kallsyms *table, FILE *file, const struct u64_vector *ends)
{
	struct range text = {};
	size_t bpf_symbols = 0;
	char line[1024];

	others_free(table);
	interner_add_string(&table->modules, "kernel");
	while (table->symbols.count < MAX_SYMBOLS && fgets(line, sizeof(line), file)) {
		if (text_ends_with(line, "\t[bpf]\n") && ++bpf_symbols > MAX_BPF_SYMBOLS) {
			unbounded_bpf_drop(table);
			break;
		}
		line_add(table, line, &text);
	}
	vector_foreach(end, ends)
		vector_push(&table->symbols,
			    (struct kernel_symbol){ .address = *end, .rank = RANK_END });
	vector_sort(&table->symbols, symbol_compare);
	if (!kallsyms_has_built_in(table))
		built_in_pack(table, text);
}

void kallsyms_remove(struct kallsyms *table, uint64_t address)
{
	for (size_t count = vector_upper_bound(&table->symbols, address, address);
	     count && table->symbols.items[count - 1].address == address; count--)
		table->symbols.items[count - 1].rank = RANK_END;
}

/*
 * Past a module's last function may lie code that kallsyms has dropped, such as its initialization.
 * A guard page comes between, so the page after the function's first is still safe.
 */
static uint64_t symbol_limit(const struct kallsyms *table, const struct kernel_symbol *symbol)
{
	const struct kernel_symbol *next =
		symbol < vector_last(&table->symbols) ? symbol + 1 : NULL;

	if (text_equal(interner_get(&table->modules, symbol->module), "bpf") ||
	    (next && next->module == symbol->module && next->rank != RANK_END))
		return symbol->address + MAX_FUNCTION_SIZE;
	return (symbol->address / SMALLEST_PAGE + 2) * SMALLEST_PAGE;
}

struct kernel_name kallsyms_find(struct kallsyms *table, uint64_t address)
{
	size_t count = vector_upper_bound(&table->symbols, address, address);
	const struct kernel_symbol *symbol = count ? &table->symbols.items[count - 1] : NULL;

	if (kallsyms_is_built_in(table, address)) {
		struct packed_symbol found =
			packed_symbols_find(&table->built_in, address - table->text_start);
		uint64_t size = table->text_end - table->text_start;

		return (struct kernel_name){ .function = *found.name ? found.name : NULL,
					     .module = "kernel",
					     .start = table->text_start + found.start,
					     .end = table->text_start + MIN(found.end, size) };
	}
	if (!symbol || symbol->rank == RANK_END || address >= symbol_limit(table, symbol))
		return (struct kernel_name){ .module = "kernel" };
	return (struct kernel_name){ .function = (const char *)table->names.items + symbol->name,
				     .module = interner_get(&table->modules, symbol->module) };
}

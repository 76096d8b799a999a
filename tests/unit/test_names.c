#include <dwarf.h>

#include "symbolize/names/demangle.h"
#include "symbolize/names/elf_names.h"
#include "symbolize/names/kallsyms.h"
#include "tests/support/elf_writer.h"
#include "tests/support/unit.h"

static void sample_file_write(struct elf_writer *writer)
{
	static const uint8_t program[] = { DW_CFA_advance_loc | 4, DW_CFA_def_cfa_offset, 16 };

	elf_writer_add_symbol(writer, "__read", 0, 32, STB_GLOBAL);
	elf_writer_add_symbol(writer, "read@@V2", 0, 32, STB_WEAK);
	elf_writer_add_function(writer, 32, 32, program, sizeof(program));
	elf_writer_add_symbol(writer, "outer", 64, 64, STB_GLOBAL);
	elf_writer_add_symbol(writer, "nested", 80, 16, STB_LOCAL);
	elf_writer_add_symbol(writer, "sizeless", 128, 0, STB_GLOBAL);
	elf_writer_add_function(writer, 128, 16, program, sizeof(program));
	elf_writer_add_function(writer, 144, 16, program, sizeof(program));
	elf_writer_finish(writer);
}

static void name_check(const struct name_list *list, uint64_t position)
{
	static const struct {
		uint64_t end;
		const char *name;
		uint64_t function;
	} expected[] = { { 32, "read", 0 },    { 64, "", 32 },
			 { 80, "outer", 64 },  { 96, "nested", 80 },
			 { 128, "outer", 64 }, { 144, "sizeless", 128 },
			 { 160, "", 144 },     { 999, "", -TEXT_ADDRESS } };
	const struct name_range *range = name_list_find(list, TEXT_OFFSET + position);
	size_t i = 0;

	while (position >= expected[i].end)
		i++;
	assert_non_null(range);
	assert_string_equal(range->depth ? name_list_frame(list, range, 0).name : "",
			    expected[i].name);
	assert_int_equal(range->function, TEXT_ADDRESS + expected[i].function);
}

/* Whichever addresses were asked for first, the cache gives each one its own name. */
TEST(no_address_borrows_a_neighbours_name)
{
	_cleanup_(elf_writer_deinit) struct elf_writer writer = {};
	_cleanup_(elf_file_deinit) struct elf_file file = {};
	uint64_t seed = 2;

	sample_file_write(&writer);
	assert_int_equal(elf_file_init(&file, writer.image.items, writer.image.count), 0);
	for (int round = 0; round < 50; round++) {
		_cleanup_(name_list_deinit) struct name_list cache = {};

		for (int batch = 0; batch < 4; batch++) {
			_cleanup_(vector_freep) struct u64_vector offsets = {};
			_cleanup_(name_list_deinit) struct name_list found = {};
			_cleanup_(elf_names_deinit) struct elf_names names = {};

			for (int i = 0; i < 3; i++)
				vector_push(&offsets, TEXT_OFFSET + random_below(&seed, 180));
			u64_vector_sort_unique(&offsets);
			elf_names_init(&names, &(struct name_sources){ .program = &file },
				       &offsets);
			elf_names_list(&names, &found);
			name_list_merge(&cache, &found);
			vector_foreach(offset, &offsets)
				name_check(&cache, *offset - TEXT_OFFSET);
		}
		for (uint64_t position = 0; position < 180; position++)
			if (name_list_find(&cache, TEXT_OFFSET + position))
				name_check(&cache, position);
	}
}

/* Random ranges of the function @number, which @owners gets wherever it has none. */
static struct name_list ranges_draw(uint64_t *seed, uint64_t number, uint64_t *owners, size_t size)
{
	struct name_list list = {};

	for (uint64_t start = random_below(seed, 40), end;
	     (end = start + 1 + random_below(seed, 9)) <= size;
	     start = end + random_below(seed, 40)) {
		name_list_add_range(&list, start, end, number);
		for (uint64_t at = start; at < end; at++)
			owners[at] = owners[at] ?: number;
	}
	return list;
}

TEST(a_merge_fills_only_the_gaps)
{
	uint64_t seed = 3;

	for (int round = 0; round < 200; round++) {
		_cleanup_(name_list_deinit) struct name_list list = {};
		uint64_t owners[200] = {};

		for (uint64_t number = 1; number < 12; number++) {
			struct name_list more =
				ranges_draw(&seed, number, owners, ARRAY_SIZE(owners));

			name_list_merge(&list, &more);
			name_list_deinit(&more);
			for (size_t at = 0; at < ARRAY_SIZE(owners); at++) {
				const struct name_range *range = name_list_find(&list, at);

				assert_int_equal(range ? range->function : 0, owners[at]);
			}
		}
	}
}

static void kernel_name_check(struct kallsyms *table, uint64_t address, const char *function,
			      const char *module)
{
	struct kernel_name name = kallsyms_find(table, address);

	assert_string_equal(name.function ?: "none", function);
	assert_string_equal(name.module, module);
}

TEST(kallsyms_names_the_kernel_and_its_modules)
{
	static char text[] = "0000000000000000 A fixed_percpu_data\n"
			     "ffffffff81000000 T _stext\n"
			     "ffffffff81000000 T startup\n"
			     "ffffffff81000100 T __pfx_schedule\n"
			     "ffffffff81000110 T schedule\n"
			     "ffffffff81400000 T _etext\n"
			     "ffffffffc0002000 t bpf_prog_1\t[bpf]\n"
			     "ffffffffc0000000 t fuse_read\t[fuse]\n"
			     "ffffffffc0001000 d fuse_data\t[fuse]\n"
			     "ffffffffc0100100 t cleanup_module\t[brd]\n"
			     "junk\n";
	_cleanup_(fclosep) FILE *file = fmemopen(text, sizeof(text) - 1, "r");
	_cleanup_(kallsyms_deinit) struct kallsyms table = {};

	kallsyms_load(&table, file,
		      &(struct u64_vector){ (uint64_t[]){ 0xffffffffc0002100 }, 1, 1 });
	kernel_name_check(&table, 0x1000, "none", "kernel");
	kernel_name_check(&table, 0xffffffff81000000, "startup", "kernel");
	kernel_name_check(&table, 0xffffffff81300000, "schedule", "kernel");
	kernel_name_check(&table, 0xffffffff81400010, "none", "kernel");
	kernel_name_check(&table, 0xffffffffc0000010, "fuse_read", "fuse");
	kernel_name_check(&table, 0xffffffffc0001010, "none", "kernel");
	kernel_name_check(&table, 0xffffffffc0002010, "bpf_prog_1", "bpf");
	kernel_name_check(&table, 0xffffffffc0002110, "none", "kernel");
	kernel_name_check(&table, 0xffffffffc0101010, "cleanup_module", "brd");
	kernel_name_check(&table, 0xffffffffc0106010, "none", "kernel");
	kernel_name_check(&table, 0xffffffffc1000000, "none", "kernel");
	kallsyms_remove(&table, 0xffffffffc0002000);
	kernel_name_check(&table, 0xffffffffc0002010, "none", "kernel");

	rewind(file);
	kallsyms_load(&table, file, &(struct u64_vector){});
	kernel_name_check(&table, 0xffffffff81300000, "schedule", "kernel");
	kernel_name_check(&table, 0xffffffff81400010, "none", "kernel");
	kernel_name_check(&table, 0xffffffffc0002010, "bpf_prog_1", "bpf");
}

TEST(bpf_functions_past_the_limit_are_not_read_and_borrow_no_name)
{
	const uint64_t start = 0xffffffffc0000000, last = start + 256UL * (MAX_BPF_SYMBOLS - 1);
	_cleanup_(kallsyms_deinit) struct kallsyms table = {};
	_cleanup_(vector_freep) struct buffer text = {};
	_cleanup_(fclosep) FILE *file = NULL;

	for (uint64_t i = 0; i < 3UL * MAX_BPF_SYMBOLS; i++)
		buffer_printf(&text, "%lx t bpf_%s_%lu\t[bpf]\n", start + 256 * i,
			      i == MAX_BPF_SYMBOLS - 1 ? "trampoline" : "prog", i);
	file = fmemopen(text.items, text.count, "r");
	kallsyms_load(&table, file, &(struct u64_vector){});
	assert_in_range(ftell(file), 1, text.count / 2);
	kernel_name_check(&table, start + 300, "bpf_prog_1", "bpf");
	kernel_name_check(&table, last + 300, "none", "kernel");
}

static void demangling_check(const char *symbol, enum demangling style, const char *name)
{
	_cleanup_(vector_freep) struct buffer out = {};

	demangle(symbol, style, &out);
	assert_string_equal(buffer_string(&out), name);
}

TEST(short_names_keep_what_tells_functions_apart)
{
	static const char *const cases[][2] = {
		{ "_ZNSt6vectorIiSaIiEE9push_backERKi", "std::vector::push_back" },
		{ "_Z3maxIiET_S0_S0_", "max" },
		{ "_ZN1AlsIiEEvT_", "A::operator<<" },
		{ "_ZN1AltIiEEbT_", "A::operator<" },
		{ "_ZN1AgtERKS_", "A::operator>" },
		{ "_ZN1AplIiEEvT_", "A::operator+" },
		{ "_ZN1AixIiEEvT_", "A::operator[]" },
		{ "_ZNK1AIiEptEv", "A::operator->" },
		{ "_ZNK1AIiEclEv", "A::operator()" },
		{ "_ZNK1Acv1BIiEEv", "A::operator B" },
		{ "_Znwm", "operator new" },
		{ "_Znam", "operator new[]" },
		{ "_ZN1AIXgtLi2ELi1EEE1fEv", "A::f" },
		{ "_ZN1AIPFviEE1fB5cxx11Ev", "A::f" },
		{ "_ZZNK1A1fEiENKUliE0_clEi", "A::f::{lambda#2}::operator()" },
		{ "_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f" },
		{ "_Z1fv.isra.0.cold", "f" },
		{ "_ZThn8_N1A1fEi", "non-virtual thunk to A::f" },
		{ "_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place" },
		{ "_ZN3app4main17h0123456789abcdefE.llvm.1234", "app::main" },
		{ "_ZN3app4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
		  "app::main::{{closure}}" },
		{ "_ZN47_$LT$app..List$LT$T$GT$$u20$as$u20$app..Run$GT$3run17h0123456789abcdefE",
		  "<app::List as app::Run>::run" },
		{ "_RINvCs1234_3app4workmEB2_", "app::work" },
		{ "_RNCNvCs1234_3app4main0B3_", "app::main::{closure#0}" },
		{ "parse.constprop.0.isra.0", "parse" },
		{ "parse.partial", "parse.partial" },
		{ "insert<std::pair<int, int> >", "insert" },
		{ "_Zunreadable", "_Zunreadable" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		demangling_check(cases[i][0], DEMANGLE_SHORT, cases[i][1]);
	demangling_check("_Z3maxIiET_S0_S0_", DEMANGLE_FULL, "int max<int>(int, int)");
	demangling_check("_RINvCs1234_3app4workmEB2_", DEMANGLE_FULL, "app::work::<u32>");
	demangling_check("parse.cold", DEMANGLE_FULL, "parse.cold");
	demangling_check("_Z1fv", DEMANGLE_NONE, "_Z1fv");
}

TEST(a_long_symbol_is_demangled_and_an_endless_one_is_not)
{
	_cleanup_(vector_freep) struct buffer symbol = {};

	buffer_append_string(&symbol, "_Z1fI");
	for (int i = 0; i < 200; i++)
		buffer_append_string(&symbol, "20ARatherLongTypeName0");
	buffer_append_string(&symbol, "Evv");
	demangling_check(buffer_string(&symbol), DEMANGLE_SHORT, "f");

	/* Each parameter is a pair of the one before. */
	symbol.count = 0;
	buffer_append_string(&symbol, "_Z1f1AIiiE");
	for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++) {
		_cleanup_(freep) char *pair = xasprintf("S_IS%c_S%c_E", *digit, *digit);

		buffer_append_string(&symbol, pair);
	}
	demangling_check(buffer_string(&symbol), DEMANGLE_FULL, buffer_string(&symbol));
}

TEST(packed_symbols_are_found_in_any_order)
{
	_cleanup_(packed_symbols_deinit) struct packed_symbols symbols = {};
	uint64_t seed = 1, addresses[5000], next = 1000;
	char name[32];

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		snprintf(name, sizeof(name), "function_%zu", i);
		packed_symbols_add(&symbols, addresses[i] = next, name);
		next += random_below(&seed, random_below(&seed, 300) ? 20 : 200000);
	}
	packed_symbols_end(&symbols);
	assert_string_equal(packed_symbols_find(&symbols, addresses[0] - 1).name, "");
	for (size_t round = 0; round < 20000; round++) {
		size_t i = 1 + random_below(&seed, ARRAY_SIZE(addresses) - 1);
		uint64_t address = MAX(addresses[i] - round % 2, addresses[0]);

		while (i + 1 < ARRAY_SIZE(addresses) && addresses[i + 1] <= address)
			i++;
		while (addresses[i] > address)
			i--;
		snprintf(name, sizeof(name), "function_%zu", i);
		assert_string_equal(packed_symbols_find(&symbols, address).name, name);
		assert_int_equal(packed_symbols_find(&symbols, address).start, addresses[i]);
		assert_int_equal(packed_symbols_find(&symbols, address).end,
				 i + 1 < ARRAY_SIZE(addresses) ? addresses[i + 1] : UINT64_MAX);
	}
}

RUN_TESTS(T(bpf_functions_past_the_limit_are_not_read_and_borrow_no_name),
	  T(packed_symbols_are_found_in_any_order), T(no_address_borrows_a_neighbours_name),
	  T(a_merge_fills_only_the_gaps), T(kallsyms_names_the_kernel_and_its_modules),
	  T(short_names_keep_what_tells_functions_apart),
	  T(a_long_symbol_is_demangled_and_an_endless_one_is_not))

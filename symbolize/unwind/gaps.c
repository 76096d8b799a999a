#include "symbolize/unwind/gaps.h"

#include "base/macros.h"
#include "base/text.h"
#include "symbolize/unwind/code_flow.h"
#include "symbolize/unwind/corrections.h"
#include "symbolize/unwind/frame_state.h"

/* In more code than this, small gaps are taken for padding: to look would read the whole file. */
#define LARGE_CODE (4 * MIB)
#define SMALL_GAP 48
#define SLOW_GAPS (256 * KIB)

/* Code in a gap this large, with a frame pointer prologue this often, keeps frame pointers. */
#define RUNTIME_GAP (64 * KIB)
#define RUNTIME_PROLOGUE_SPACING (8 * KIB)

#define MAX_CONSTRUCTORS 64
#define MAX_PLT_SIZE (4 * MIB)

struct gap {
	uint64_t start;
	uint64_t end;
};

struct filler {
	struct code_map *map;
	struct elf_file *file;
	struct code_layer layer;
	struct u64_vector symbols; /* of functions in gaps */
	bool is_loader;
	VECTOR(struct gap) gaps;
};

static void add(struct filler *filler, uint64_t start, uint64_t end, uint64_t function,
		struct unwind_rule rule)
{
	enum rule_source source =
		rule.kind == RULE_FRAME_POINTER ? RULES_FROM_FRAME_POINTERS : RULES_FROM_CODE;

	code_layer_add(filler->map, &filler->layer,
		       (struct code_range){
			       .start = start, .end = end, .function = function, .source = source },
		       rule);
}

static void symbol_note(const struct elf_symbol *symbol, void *context)
{
	struct filler *filler = context;

	if (symbol->is_function)
		vector_push(&filler->symbols, symbol->address);
	filler->is_loader |= text_equal(symbol->name, "_dl_debug_state");
}

/* The symbols are sorted first, since a search in a large map misses the cache at every step. */
static void symbols_list(struct filler *filler)
{
	const struct code_layer *ranges = &filler->map->ranges;
	size_t next = 0, kept = 0;

	elf_symbols_visit(filler->file, filler->file, symbol_note, filler);
	u64_vector_sort_unique(&filler->symbols);
	vector_foreach(address, &filler->symbols) {
		while (next < ranges->count && ranges->items[next].end <= *address)
			next++;
		if (next == ranges->count || ranges->items[next].start > *address)
			filler->symbols.items[kept++] = *address;
	}
	filler->symbols.count = kept;
}

/* Old linkers give each library an entry point too: its first function. */
static uint64_t entry_point(const struct filler *filler)
{
	const struct elf_file *file = filler->file;

	if (file->header.e_type == ET_EXEC || elf_segment(file, PT_INTERP) ||
	    elf_dynamic(file, DT_FLAGS_1) & DF_1_PIE || filler->is_loader)
		return elf_code_segment(file, file->header.e_entry) ? file->header.e_entry : 0;
	return 0;
}

/* lld, and every linker on arm64, write no CFI for a PLT. Its stubs run straight to a jump. */
static void plt_fill(struct filler *filler, const char *name)
{
	struct elf_section section = elf_section(filler->file, name);
	uint64_t end = section.address + MIN(cursor_left(&section.data), MAX_PLT_SIZE);
	struct frame_state state = frame_state_at_entry();
	uint64_t stub = section.address, first_gap = stub;
	struct instruction instruction;

	if (code_map_gap(filler->map, &first_gap, end) <= first_gap)
		return;
	for (uint64_t at = stub; at < end && instruction_at(filler->file, at, &instruction);
	     at += instruction.length) {
		/*
		 * On x86-64, the head of a lazy PLT is entered with a relocation's number pushed.
		 */
		if (!ARCH_HAS_LINK_REGISTER && at == section.address && instruction.sp.base)
			state.sp += 8;
		add(filler, at, at + instruction.length, stub, frame_state_rule(&state));
		frame_state_step(&state, &instruction);
		if (instruction_ends_block(&instruction) ||
		    (instruction.is_padding && at == stub)) {
			state = frame_state_at_entry();
			stub = at + instruction.length;
		}
	}
	code_map_merge(filler->map, &filler->layer, LAYER_BELOW);
}

static void gaps_list(struct filler *filler)
{
	vector_foreach(segment, &filler->file->code) {
		uint64_t limit = segment->p_vaddr + segment->p_filesz, start = segment->p_vaddr;
		struct elf_section text = elf_section(filler->file, ".text");
		size_t next = vector_upper_bound(&filler->map->ranges, end, start);

		/* Headers and constants may share the segment. */
		if (!segment->p_offset && elf_code_segment(filler->file, text.address) == segment) {
			start = text.address;
			limit = MIN(limit, start + cursor_left(&text.data));
		}
		for (uint64_t end;
		     (end = code_map_next_gap(filler->map, &next, &start, limit)) > start;
		     start = end)
			if (segment->p_filesz < LARGE_CODE || end - start >= SMALL_GAP)
				vector_push(&filler->gaps, (struct gap){ start, end });
	}
}

uint64_t signal_trampoline_end(const struct elf_file *file, uint64_t address)
{
	struct instruction first, second;

	if (!instruction_at(file, address, &first) || !first.sets_syscall ||
	    first.syscall != instruction_set.sigreturn ||
	    !instruction_at(file, address + first.length, &second) || second.flow != FLOW_SYSCALL)
		return 0;
	return address + first.length + second.length;
}

/* A handler returns to the trampoline's first byte, so the rule must begin one byte earlier. */
static void trampolines_fill(struct filler *filler)
{
#ifdef ARCH_X86_64
	static const uint8_t syscall[] = { 0x0f, 0x05 }, distances[] = { 7, 5 };
#else
	static const uint8_t syscall[] = { 0x01, 0, 0, 0xd4 }, distances[] = { 4 };
#endif

	vector_foreach(gap, &filler->gaps) {
		struct cursor code = elf_memory_at(filler->file, gap->start);
		const uint8_t *start = code.position, *found;

		code = cursor_slice(&code, gap->end - gap->start);
		while (!code.failed && (found = memmem(code.position, cursor_left(&code), syscall,
						       sizeof(syscall)))) {
			for (size_t i = 0; i < ARRAY_SIZE(distances); i++) {
				uint64_t at = gap->start + (found - start) - distances[i];

				add(filler, at - 1, signal_trampoline_end(filler->file, at), at,
				    (struct unwind_rule){ .kind = RULE_SIGNAL });
			}
			code.position = found + 1;
		}
	}
	code_map_merge(filler->map, &filler->layer, LAYER_BELOW);
}

/* The compiler's own crt files, which come first in these lists, have no CFI. */
static void constructors_explore(struct filler *filler, struct code_flow *flow)
{
	static const char *const lists[] = { ".init_array", ".fini_array" };
	static const char *const sections[] = { ".init", ".fini" };

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		struct elf_section list = elf_section(filler->file, lists[i]);
		size_t count = MIN(cursor_left(&list.data) / 8, MAX_CONSTRUCTORS);

		code_flow_explore(flow, elf_section(filler->file, sections[i]).address,
				  START_CERTAIN);
		for (size_t slot = 0; slot < count; slot++)
			code_flow_explore(flow,
					  elf_pointer_at(filler->file, list.address + 8 * slot),
					  START_CERTAIN);
	}
}

static bool is_vdso(const struct elf_file *file)
{
	struct cursor name =
		elf_memory_at(file, elf_dynamic(file, DT_STRTAB) + elf_dynamic(file, DT_SONAME));

	return text_equal(cursor_string(&name), "linux-vdso.so.1");
}

static bool keeps_frame_pointers(const struct code_map *map, const struct gap *gap)
{
	size_t functions = 0;

	if (gap->end - gap->start < RUNTIME_GAP)
		return false;
	for (size_t i = vector_upper_bound(&map->ranges, start, gap->start);
	     i < map->ranges.count && map->ranges.items[i].start < gap->end; i++)
		functions += map->ranges.items[i].start == map->ranges.items[i].function;
	return functions * RUNTIME_PROLOGUE_SPACING >= gap->end - gap->start;
}

/*
 * An entry point without CFI shows a C library that was built without it, as musl is. There, and
 * in the vDSO, all code is explored. Elsewhere code without CFI was written by hand and may follow
 * no convention, so it needs a frame pointer to be believed.
 */
static void functions_fill(struct filler *filler, uint64_t entry)
{
	struct code_flow *flow = code_flow_create(filler->file, filler->map);
	bool compiled = (entry && !code_map_find(filler->map, entry)) || is_vdso(filler->file);

	vector_foreach(symbol, &filler->symbols)
		code_flow_mark_start(flow, *symbol);
	vector_foreach(gap, &filler->gaps)
		if (compiled)
			code_flow_find_starts(flow, gap->start, gap->end);
	if (entry)
		code_flow_explore(flow, entry, START_ROOT);
	constructors_explore(filler, flow);
	vector_foreach(symbol, &filler->symbols)
		code_flow_explore(flow, *symbol, compiled ? START_CERTAIN : START_IF_RECORD);
	vector_foreach(gap, &filler->gaps) {
		uint64_t start = gap->start;

		for (uint64_t end; (end = code_map_gap(filler->map, &start, gap->end)) > start;
		     start = end)
			code_flow_sweep(flow, start, end,
					compiled ? START_GUESSED : START_IF_RECORD);
	}
	code_flow_finish(flow);

	/* Such as V8's builtins, which run in the frames of JIT code and follow its rules. */
	vector_foreach(gap, &filler->gaps)
		if (!compiled && keeps_frame_pointers(filler->map, gap))
			add(filler, gap->start, gap->end, 0,
			    (struct unwind_rule){ .kind = RULE_FRAME_POINTER });
	code_map_merge(filler->map, &filler->layer, LAYER_BELOW);
}

/* A small gap costs a page fault, and maybe a read from the disk. */
static bool gaps_take_long(const struct filler *filler)
{
	uint64_t size = 0;

	vector_foreach(gap, &filler->gaps)
		size += MAX(gap->end - gap->start, 4 * KIB);
	return size >= SLOW_GAPS &&
	       vector_last(&filler->gaps)->end - filler->gaps.items[0].start >= LARGE_CODE;
}

void gaps_fill(struct code_map *map, struct elf_file *file, void (*before_reading)(void *context),
	       void *context)
{
	static const char *const plts[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };
	struct filler filler = { .map = map, .file = file };
	uint64_t entry;

	symbols_list(&filler);
	entry = entry_point(&filler);
	corrections_apply(map, file, entry);
	for (size_t i = 0; i < ARRAY_SIZE(plts); i++)
		plt_fill(&filler, plts[i]);
	gaps_list(&filler);
	if (before_reading && gaps_take_long(&filler))
		before_reading(context);
	trampolines_fill(&filler);
	functions_fill(&filler, entry);
	vector_free(&filler.symbols);
	vector_free(&filler.gaps);
}

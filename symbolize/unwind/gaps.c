#include "symbolize/unwind/gaps.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"
#include "symbolize/unwind/code_flow.h"
#include "symbolize/unwind/corrections.h"
#include "symbolize/unwind/frame_state.h"

/* In a whole table of large code, small gaps are taken for padding: to look would read all pages.
 */
#define SMALL_GAP 48

/* How far before an address a read may start, and how far after it a function may go on. */
#define MAX_LOOK_BACK (64 * KIB)
#define MAX_LOOK_AHEAD MIB
#define RESYNC_INSTRUCTIONS 32

/* Where no function is found, the answer holds for this much code. */
#define UNKNOWN_CODE_STEP 512

/* Code in a gap this large, with a frame pointer prologue this often, keeps frame pointers. */
#define RUNTIME_GAP (64 * KIB)
#define RUNTIME_PROLOGUE_SPACING (8 * KIB)
#define MAX_PROLOGUE_SEARCH (4 * MIB)

/* About a second's work; musl takes a twentieth of it. */
#define MAX_DECODED 3000000
#define MAX_DECODED_IN_WINDOW (MAX_DECODED / 8)

#define MAX_CONSTRUCTORS 64
#define MAX_PLT_SIZE (4 * MIB)

static const char *const plts[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };

struct gap {
	uint64_t start;
	uint64_t end;
};

struct filler {
	struct code_map *map;
	struct elf_file *file;
	struct code_layer layer;
	struct u64_vector symbols; /* of functions in gaps */
	struct ranges wanted;	   /* if not empty, no other code is read */
	bool is_loader;
	uint64_t entry;
	bool is_compiled;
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

	if (symbol->is_function && (!filler->wanted.count ||
				    ranges_overlap(&filler->wanted, range_of_one(symbol->address))))
		vector_push(&filler->symbols, symbol->address);
	filler->is_loader |= !filler->wanted.count && text_equal(symbol->name, "_dl_debug_state");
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

/* Headers and constants may share the first segment. */
static struct gap segment_code(struct filler *filler, const GElf_Phdr *segment)
{
	struct gap code = { segment->p_vaddr, segment->p_vaddr + segment->p_filesz };
	struct elf_section text;

	if (segment->p_offset)
		return code;
	text = elf_section(filler->file, ".text");
	if (elf_code_segment(filler->file, text.address) != segment)
		return code;
	return (struct gap){ text.address, MIN(code.end, text.address + cursor_left(&text.data)) };
}

static void gaps_list(struct filler *filler)
{
	vector_foreach(segment, &filler->file->code) {
		struct gap code = segment_code(filler, segment);
		size_t next = vector_upper_bound(&filler->map->ranges, end, code.start);

		for (uint64_t end, start = code.start;
		     (end = code_map_next_gap(filler->map, &next, &start, code.end)) > start;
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
static void trampolines_add(struct filler *filler, struct gap gap)
{
#ifdef ARCH_X86_64
	static const uint8_t syscall[] = { 0x0f, 0x05 }, distances[] = { 7, 5 };
#else
	static const uint8_t syscall[] = { 0x01, 0, 0, 0xd4 }, distances[] = { 4 };
#endif
	struct cursor code = elf_memory_at(filler->file, gap.start);
	const uint8_t *start = code.position, *found;

	code = cursor_slice(&code, gap.end - gap.start);
	while (!code.failed &&
	       (found = memmem(code.position, cursor_left(&code), syscall, sizeof(syscall)))) {
		for (size_t i = 0; i < ARRAY_SIZE(distances); i++) {
			uint64_t at = gap.start + (found - start) - distances[i];

			add(filler, at - 1, signal_trampoline_end(filler->file, at), at,
			    (struct unwind_rule){ .kind = RULE_SIGNAL });
		}
		code.position = found + 1;
	}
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

/* Such as V8's builtins, which run in the frames of JIT code and follow its rules. */
static bool keeps_frame_pointers(const struct filler *filler, struct gap gap)
{
	uint64_t size = MIN(gap.end - gap.start, MAX_PROLOGUE_SEARCH);
	uint64_t lacking = (size + RUNTIME_PROLOGUE_SPACING - 1) / RUNTIME_PROLOGUE_SPACING;
	struct cursor code = elf_memory_at(filler->file, gap.start);

	if (filler->is_compiled || size < RUNTIME_GAP)
		return false;
	for (uint64_t at = -gap.start % instruction_set.function_alignment; at < size && lacking;
	     at += instruction_set.function_alignment)
		lacking -= code_is_prologue(cursor_at(code, at));
	return !lacking;
}

static void filler_deinit(struct filler *filler)
{
	vector_free(&filler->symbols);
	vector_free(&filler->gaps);
	vector_free(&filler->wanted);
}

/*
 * An entry point without CFI shows a C library that was built without it, as musl is. There, and
 * in the vDSO, all code is explored. Elsewhere code without CFI may have been written by hand and
 * follow no convention, so it has to prove its frame.
 */
static void entry_examine(struct filler *filler)
{
	filler->entry = entry_point(filler);
	corrections_apply(filler->map, filler->file, filler->entry);
	filler->is_compiled = (filler->entry && !code_map_find(filler->map, filler->entry)) ||
			      is_vdso(filler->file);
}

static void symbols_explore(struct filler *filler, struct code_flow *flow, struct gap gap)
{
	vector_foreach(symbol, &filler->symbols)
		if (*symbol >= gap.start && *symbol < gap.end)
			code_flow_explore(flow, *symbol,
					  filler->is_compiled ? START_CERTAIN : START_IF_PROVEN);
}

static void gap_sweep(struct filler *filler, struct code_flow *flow, struct gap gap)
{
	for (uint64_t end; (end = code_map_gap(filler->map, &gap.start, gap.end)) > gap.start;
	     gap.start = end)
		code_flow_sweep(flow, gap.start, end,
				filler->is_compiled ? START_GUESSED : START_IF_PROVEN);
}

static size_t flow_finish(struct filler *filler, struct code_flow *flow)
{
	size_t decoded = code_flow_finish(flow, &filler->layer);

	code_map_merge(filler->map, &filler->layer, LAYER_BELOW);
	return decoded;
}

static void functions_fill(struct filler *filler)
{
	struct code_flow *flow = code_flow_create(
		filler->file, filler->map,
		(struct flow_scope){ .code.end = UINT64_MAX, .max_decoded = MAX_DECODED });

	vector_foreach(symbol, &filler->symbols)
		code_flow_mark_start(flow, *symbol);
	vector_foreach(gap, &filler->gaps)
		if (filler->is_compiled)
			code_flow_find_starts(flow, gap->start, gap->end);
	if (filler->entry)
		code_flow_explore(flow, filler->entry, START_ROOT);
	constructors_explore(filler, flow);
	symbols_explore(filler, flow, (struct gap){ .end = UINT64_MAX });
	vector_foreach(gap, &filler->gaps)
		gap_sweep(filler, flow, *gap);
	flow_finish(filler, flow);
}

void gaps_fill(struct code_map *map, struct elf_file *file)
{
	_cleanup_(filler_deinit) struct filler filler = { .map = map, .file = file };

	symbols_list(&filler);
	entry_examine(&filler);
	for (size_t i = 0; i < ARRAY_SIZE(plts); i++)
		plt_fill(&filler, plts[i]);
	gaps_list(&filler);
	vector_foreach(gap, &filler.gaps)
		trampolines_add(&filler, *gap);
	code_map_merge(map, &filler.layer, LAYER_BELOW);
	functions_fill(&filler);
	vector_foreach(gap, &filler.gaps)
		if (keeps_frame_pointers(&filler, *gap))
			add(&filler, gap->start, gap->end, 0,
			    (struct unwind_rule){ .kind = RULE_FRAME_POINTER });
	code_map_merge(map, &filler.layer, LAYER_BELOW);
}

/* The gap that holds @address. It is empty if the address has a rule, or is in no code. */
static struct gap gap_around(struct filler *filler, uint64_t address)
{
	const GElf_Phdr *segment = elf_code_segment(filler->file, address);
	const struct code_layer *ranges = &filler->map->ranges;
	size_t next = vector_upper_bound(ranges, start, address);
	struct gap gap;

	if (!segment || code_map_find(filler->map, address))
		return (struct gap){};
	gap = (struct gap){ segment->p_vaddr, segment->p_vaddr + segment->p_filesz };
	if (next)
		gap.start = MAX(gap.start, ranges->items[next - 1].end);
	if (next < ranges->count)
		gap.end = MIN(gap.end, ranges->items[next].start);
	return gap;
}

/* Decoding from any byte falls into step with the real instructions after a few. */
static uint64_t instruction_boundary(const struct elf_file *file, uint64_t address)
{
	struct instruction instruction;

	for (int i = 0; i < RESYNC_INSTRUCTIONS; i++)
		address += instruction_at(file, address, &instruction) ? instruction.length : 1;
	return address;
}

/* From the nearest place before @address where a function is known to start. */
static struct gap window_around(const struct filler *filler, struct gap gap, uint64_t address)
{
	uint64_t start = address - address % instruction_set.function_alignment, known = gap.start;

	vector_foreach(symbol, &filler->symbols)
		if (*symbol > known && *symbol <= address)
			known = *symbol;
	for (; start > known && !function_begins_at(filler->file, start);
	     start -= instruction_set.function_alignment)
		if (address - start >= MAX_LOOK_BACK)
			return (struct gap){ instruction_boundary(filler->file, start),
					     address + 1 };
	return (struct gap){ MAX(start, known), address + 1 };
}

/*
 * Reads the functions that start in @window, which is in @gap. Returns how many instructions that
 * took.
 */
static size_t window_fill(struct filler *filler, struct gap gap, struct gap window)
{
	struct flow_scope scope = { .code = { window.start,
					      MIN(gap.end, window.end + MAX_LOOK_AHEAD) },
				    .max_decoded = MAX_DECODED_IN_WINDOW,
				    .is_local = !filler->is_compiled || window.end < gap.end };
	struct code_flow *flow;

	trampolines_add(filler, (struct gap){ window.start, MIN(gap.end, window.end + SMALL_GAP) });
	code_map_merge(filler->map, &filler->layer, LAYER_BELOW);
	flow = code_flow_create(filler->file, filler->map, scope);
	vector_foreach(symbol, &filler->symbols)
		if (*symbol + MAX_LOOK_BACK >= window.start && *symbol < scope.code.end)
			code_flow_mark_start(flow, *symbol);
	if (filler->is_compiled)
		code_flow_find_starts(flow, window.start, window.end);
	code_flow_explore(flow, filler->entry, START_ROOT);
	symbols_explore(filler, flow, window);
	gap_sweep(filler, flow, window);
	return flow_finish(filler, flow);
}

/* Returns how many instructions it took. What has no rule afterwards is added to @unknown. */
static size_t address_fill(struct filler *filler, struct gap gap, uint64_t address,
			   struct ranges *unknown)
{
	bool is_small = gap.end - gap.start <= (filler->is_compiled ? MAX_LOOK_AHEAD : 4 * KIB);
	struct gap window = is_small ? gap : window_around(filler, gap, address);
	size_t decoded = window_fill(filler, gap, window);

	if (!is_small && !code_map_find(filler->map, address)) {
		window.end = MIN(ROUND_UP(window.end, UNKNOWN_CODE_STEP), gap.end);
		decoded += window_fill(filler, gap, window);
	}
	ranges_add(unknown, (struct range){ window.start, window.end });
	return decoded;
}

static bool plt_holds(struct filler *filler, const char *name, const struct u64_vector *addresses)
{
	struct elf_section section = elf_section(filler->file, name);

	vector_foreach(address, addresses)
		if (*address - section.address < cursor_left(&section.data))
			return true;
	return false;
}

/* Gives a rule to the rest of each range in @unknown. Each lies in one of the filler's gaps. */
static void unknown_fill(struct filler *filler, const struct ranges *unknown)
{
	uint64_t done = 0;

	vector_foreach(gap, &filler->gaps) {
		struct unwind_rule rule = {};

		if (gap->end <= done)
			continue;
		done = gap->end;
		if (keeps_frame_pointers(filler, *gap))
			rule.kind = RULE_FRAME_POINTER;
		vector_foreach(range, unknown)
			if (range->first < gap->end && range->end > gap->start)
				add(filler, MAX(range->first, gap->start),
				    MIN(range->end, gap->end), 0, rule);
	}
	code_map_merge(filler->map, &filler->layer, LAYER_BELOW);
}

void gaps_fill_near(struct code_map *map, struct elf_file *file, const struct u64_vector *addresses)
{
	_cleanup_(filler_deinit) struct filler filler = { .map = map, .file = file };
	_cleanup_(vector_freep) struct ranges unknown = {};
	size_t decoded = 0;

	entry_examine(&filler);
	for (size_t i = 0; i < ARRAY_SIZE(plts); i++)
		if (plt_holds(&filler, plts[i], addresses))
			plt_fill(&filler, plts[i]);
	/* The bounds are taken first, since each function that is found splits its gap. */
	vector_foreach(address, addresses) {
		struct gap gap = gap_around(&filler, *address);

		vector_push(&filler.gaps, gap);
		ranges_add(&filler.wanted, (struct range){ gap.start, gap.end });
	}
	if (filler.wanted.count)
		symbols_list(&filler);
	for (size_t i = 0; i < addresses->count && decoded < MAX_DECODED; i++)
		if (filler.gaps.items[i].end && !code_map_find(map, addresses->items[i]) &&
		    !ranges_overlap(&unknown, range_of_one(addresses->items[i])))
			decoded += address_fill(&filler, filler.gaps.items[i], addresses->items[i],
						&unknown);
	unknown_fill(&filler, &unknown);
}

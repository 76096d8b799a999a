#include "symbolize/unwind/corrections.h"

#include "base/cleanup.h"
#include "base/text.h"
#include "symbolize/unwind/coarse_cfi.h"
#include "symbolize/unwind/instruction.h"

#define CLONE_TAIL_SIZE 32
#define PLT_FRAME_SIZE 16
#define MAX_LANDING_FUNCTION_SIZE 4096
#define MAX_LANDING_INSTRUCTIONS 64

/* greenlet::UserGreenlet::inner_bootstrap, in a module that has well under this much code. */
#define GREENLET_START "_ZN8greenlet12UserGreenlet15inner_bootstrapE"
#define MAX_GREENLET_CODE (256 * KIB)

struct corrector {
	struct code_map *map;
	const struct elf_file *file;
	struct code_layer layer;
};

static void add(struct corrector *corrector, uint64_t start, uint64_t end, uint64_t function,
		struct unwind_rule rule)
{
	code_layer_add(corrector->map, &corrector->layer,
		       (struct code_range){ .start = start,
					    .end = end,
					    .function = function,
					    .source = RULES_FROM_CODE },
		       rule);
}

static uint64_t function_end(const struct code_map *map, uint64_t function)
{
	uint64_t end = function;

	for (const struct code_range *range;
	     (range = code_map_find(map, end)) && range->function == function;)
		end = range->end;
	return end;
}

/*
 * glibc's clone comes just before the start of the new thread. Between the system call and the
 * branch to there, the two threads share code, whose CFI is missing or fits only the old one.
 */
static void clone_tail_mark(struct corrector *corrector, uint64_t thread_start)
{
	for (uint64_t call = thread_start - CLONE_TAIL_SIZE; call < thread_start; call++) {
		const struct code_range *before = code_map_find(corrector->map, call - 1);
		struct instruction instruction;
		struct unwind_rule rule;
		uint64_t at = call;

		if (!before || !instruction_at(corrector->file, at, &instruction) ||
		    instruction.flow != FLOW_SYSCALL)
			continue;
		do
			at += instruction.length;
		while (at < thread_start && instruction_at(corrector->file, at, &instruction) &&
		       instruction.target != thread_start && !instruction.sp.base);
		rule = *code_map_rule(corrector->map, before);
		if (instruction.target != thread_start || rule.kind != RULE_CFA)
			continue;
		rule.flags |= RULE_AFTER_CLONE;
		add(corrector, call, thread_start, before->function, rule);
		return;
	}
}

static bool returns_at_once(const struct elf_file *file, uint64_t address)
{
	struct instruction instruction;

	for (int i = 0; i < 4 && instruction_at(file, address, &instruction); i++) {
		if (instruction.flow != FLOW_NEXT || instruction.memory.base)
			return instruction.flow == FLOW_RETURN;
		address += instruction.length;
	}
	return false;
}

/*
 * The call that installs the catcher's registers comes just before one to an empty debugger hook.
 */
static uint64_t landing_start(const struct corrector *corrector, uint64_t function)
{
	uint64_t end = function_end(corrector->map, function), last_call = 0;
	struct instruction instruction;

	for (uint64_t at = function; at < end && end - function < MAX_LANDING_FUNCTION_SIZE &&
				     instruction_at(corrector->file, at, &instruction);
	     at += instruction.length) {
		if (instruction.flow != FLOW_CALL)
			continue;
		if (returns_at_once(corrector->file, instruction.target))
			return last_call;
		last_call = at;
	}
	return 0;
}

/*
 * To land an exception, libgcc overwrites its own saved registers and return address with the
 * catcher's. From then until it jumps, its CFI leads to callers that never were.
 */
static void landing_mark(struct corrector *corrector, uint64_t function)
{
	_cleanup_(vector_freep) struct u64_vector path = {};
	struct instruction instruction = {};

	for (uint64_t at = landing_start(corrector, function);
	     at && path.count < MAX_LANDING_INSTRUCTIONS && instruction.flow <= FLOW_JUMP &&
	     instruction_at(corrector->file, at, &instruction);
	     at = instruction.flow == FLOW_JUMP ? instruction.target : at + instruction.length)
		vector_push(&path, at);
	u64_vector_sort_unique(&path);
	vector_foreach(at, &path)
		if (instruction_at(corrector->file, *at, &instruction))
			add(corrector, *at, *at + instruction.length, function,
			    RULE_STOPPING(STOP_LANDING));
}

static void place_lower(int16_t *place)
{
	if (PLACE_KIND(*place) == PLACE_CFA)
		*place = place_at(PLACE_CFA, PLACE_BYTES(*place) - PLT_FRAME_SIZE);
}

/*
 * On arm64 the PLT pushes the return address before it jumps to the loader, whose CFI finds that
 * above its CFA and so leaves the caller's stack pointer too low.
 */
static void lazy_binding_fix(struct corrector *corrector, uint64_t function)
{
	const struct code_range *range;

	for (uint64_t at = function;
	     (range = code_map_find(corrector->map, at)) && range->function == function;
	     at = range->end) {
		struct unwind_rule rule = *code_map_rule(corrector->map, range);

		if (rule.kind != RULE_CFA)
			continue;
		rule.offset += PLT_FRAME_SIZE;
		place_lower(&rule.return_address);
		place_lower(&rule.fp);
		place_lower(&rule.aux);
		add(corrector, range->start, range->end, function, rule);
	}
}

static void lazy_bindings_fix(struct corrector *corrector)
{
	uint64_t last = 0;

	vector_foreach(range, &corrector->map->ranges) {
		const struct unwind_rule *rule = code_map_rule(corrector->map, range);

		if (range->source == RULES_FROM_EH_FRAME && range->function != last &&
		    rule->kind == RULE_CFA && rule->base == ARCH_SP &&
		    rule->return_address == PLACE(PLACE_CFA, 1)) {
			last = range->function;
			lazy_binding_fix(corrector, last);
		}
	}
	code_map_merge(corrector->map, &corrector->layer, LAYER_ABOVE);
}

/*
 * Greenlets take turns on their thread's stack. Above a greenlet's first function lie the frames
 * of whichever ran there last, and only the function's name tells where that begins.
 */
static void greenlet_start_mark(const struct elf_symbol *symbol, void *context)
{
	struct corrector *corrector = context;

	if (!symbol->is_function || corrector->layer.count ||
	    !text_after(symbol->name, GREENLET_START) || strstr(symbol->name, ".cold"))
		return;
	add(corrector, symbol->address, function_end(corrector->map, symbol->address),
	    symbol->address, RULE_STOPPING(STOP_WHOLE));
}

static void greenlet_fix(struct corrector *corrector)
{
	const struct elf_file *file = corrector->file;

	if (file->code.count == 1 && file->code.items[0].p_filesz < MAX_GREENLET_CODE)
		elf_symbols_visit(file, file, greenlet_start_mark, corrector);
	code_map_merge(corrector->map, &corrector->layer, LAYER_ABOVE);
}

void corrections_apply(struct code_map *map, const struct elf_file *file, uint64_t entry)
{
	struct corrector corrector = { .map = map, .file = file };

	if (ARCH_HAS_LINK_REGISTER) {
		lazy_bindings_fix(&corrector);
		coarse_cfi_refine(map, file);
	}
	vector_foreach(range, &map->ranges)
		if (range->source != RULES_FROM_GO &&
		    rule_stops(code_map_rule(map, range), STOP_WHOLE))
			clone_tail_mark(&corrector, range->function);
	code_map_merge(map, &corrector.layer, LAYER_ABOVE);

	u64_vector_sort_unique(&map->landing_functions);
	vector_foreach(function, &map->landing_functions)
		landing_mark(&corrector, *function);
	code_map_merge(map, &corrector.layer, LAYER_ABOVE);

	greenlet_fix(&corrector);

	/* Nothing called the entry point, whatever its CFI says. */
	if (entry)
		add(&corrector, entry, function_end(map, entry), entry, RULE_STOPPING(STOP_WHOLE));
	code_map_merge(map, &corrector.layer, LAYER_ABOVE);
}

#include "symbolize/unwind/coarse_cfi.h"

#include "base/macros.h"
#include "symbolize/unwind/frame_state.h"

#define INSTRUCTION_SIZE 4
#define MAX_FUNCTION_SIZE MIB

struct visit {
	uint64_t address;
	struct frame_state state;
};

struct visits {
	VECTOR_FIELDS(struct visit);
};

struct refiner {
	struct code_map *map;
	const struct elf_file *file;
	struct code_layer layer;

	uint64_t start;
	struct visits found; /* by instruction; the address is 0 until it is reached */
	struct visits branches;
	struct visits returns; /* from calls; these go last, since a call may never return */
	struct frame_state body;
};

static bool is_frameless(const struct unwind_rule *rule)
{
	return rule->kind == RULE_CFA && rule->base == ARCH_SP && !rule->offset;
}

static void block_follow(struct refiner *refiner, struct visit visit)
{
	struct instruction instruction;

	for (size_t i = (visit.address - refiner->start) / INSTRUCTION_SIZE;
	     i < refiner->found.count && !refiner->found.items[i].address; i++) {
		refiner->found.items[i] = visit;
		if (!instruction_at(refiner->file, visit.address, &instruction))
			return;
		frame_state_step(&visit.state, &instruction);
		visit.address += INSTRUCTION_SIZE;
		if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP)
			vector_push(&refiner->branches,
				    (struct visit){ instruction.target, visit.state });
		if (instruction_calls(&instruction)) {
			vector_push(&refiner->returns, visit);
			refiner->body = visit.state;
		} else if (instruction.flow == FLOW_JUMP_INDIRECT && visit.state.sp) {
			refiner->body = visit.state;
		}
		if (instruction_calls(&instruction) || instruction_ends_block(&instruction))
			return;
	}
}

static void paths_follow(struct refiner *refiner, struct visit first)
{
	block_follow(refiner, first);
	while (refiner->branches.count || refiner->returns.count) {
		struct visits *next =
			refiner->branches.count ? &refiner->branches : &refiner->returns;

		block_follow(refiner, next->items[--next->count]);
	}
}

static bool contradicts(const struct frame_state *state, const struct unwind_rule *rule)
{
	if (state->sp < 0 || rule->kind != RULE_CFA)
		return false;
	return rule->base == ARCH_SP ? state->sp != rule->offset :
				       rule->base == ARCH_FP && state->fp != rule->offset;
}

static void function_refine(struct refiner *refiner, uint64_t start, uint64_t end)
{
	size_t count = (end - start) / INSTRUCTION_SIZE;

	vector_reserve(&refiner->found, count);
	memset(refiner->found.items, 0, count * sizeof(struct visit));
	refiner->found.count = count;
	refiner->start = start;
	refiner->body.sp = DEPTH_UNKNOWN;
	paths_follow(refiner, (struct visit){ start, frame_state_at_entry() });

	/* What no branch leads to is a landing pad or the case of a switch. */
	for (uint64_t at = start; at < end && refiner->body.sp > 0; at += INSTRUCTION_SIZE)
		paths_follow(refiner, (struct visit){ at, refiner->body });

	vector_foreach(visit, &refiner->found) {
		const struct code_range *range = code_map_find(refiner->map, visit->address);

		if (range && contradicts(&visit->state, code_map_rule(refiner->map, range)))
			code_layer_add(
				refiner->map, &refiner->layer,
				(struct code_range){ .start = visit->address,
						     .end = visit->address + INSTRUCTION_SIZE,
						     .function = start,
						     .source = RULES_FROM_CODE },
				frame_state_rule(&visit->state));
	}
}

void coarse_cfi_refine(struct code_map *map, const struct elf_file *file)
{
	struct refiner refiner = { .map = map, .file = file };
	const struct code_range *ranges = map->ranges.items;

	for (size_t first = 0, next = 1; first < map->ranges.count; first = next++) {
		bool has_frame = false, has_epilogue = false;

		for (; next < map->ranges.count && ranges[next].function == ranges[first].function;
		     next++) {
			bool frameless = is_frameless(code_map_rule(map, &ranges[next]));

			has_epilogue |= has_frame && frameless;
			has_frame |= !frameless;
		}
		if (has_frame && !has_epilogue && ranges[first].source <= RULES_FROM_DEBUG_FRAME &&
		    is_frameless(code_map_rule(map, &ranges[first])) &&
		    ranges[next - 1].end - ranges[first].start <= MAX_FUNCTION_SIZE)
			function_refine(&refiner, ranges[first].start, ranges[next - 1].end);
	}
	code_map_merge(map, &refiner.layer, LAYER_ABOVE);
	vector_free(&refiner.found);
	vector_free(&refiner.branches);
	vector_free(&refiner.returns);
}

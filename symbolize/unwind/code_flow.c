#include "symbolize/unwind/code_flow.h"

#include "base/alloc.h"
#include "symbolize/unwind/frame_state.h"

#define MAX_CALL_DEPTH 48
#define MAX_AFTER_CALLS 16

/* A sweep would otherwise try each block of a large function that proves nothing. */
#define MAX_REJECTIONS 3

enum verdict {
	VERDICT_NONE,
	VERDICT_PENDING,
	VERDICT_RETURNS,
	VERDICT_NEVER_RETURNS,
	VERDICT_REJECTED,
};

/* What is known of one address. */
struct site {
	uint64_t address;
	uint64_t function;
	struct frame_state state;
	uint32_t attempt; /* the attempt that reached it, or 0 */
	uint8_t length;
	uint8_t rejections; /* of attempts that had reached it */
	bool is_start;
	uint8_t verdict;
};

struct code_flow {
	const struct elf_file *file;
	struct code_map *map;
	struct flow_scope scope;
	struct interner addresses;
	VECTOR(struct site) sites;
	uint32_t attempts;
	size_t decoded;
	size_t depth;
	bool is_probing;
};

/* One try at a function, or at a block of it, which is kept whole or not at all. */
struct attempt {
	uint32_t number;
	uint64_t function;
	struct u32_vector reached;
	struct u32_vector queue;
	bool failed;
	bool returns;
	bool plausible;
	bool has_record;
	bool has_balanced_return;
	bool has_switch;
	struct frame_state at_switch;
	uint64_t after_calls[MAX_AFTER_CALLS]; /* where another function may start */
	size_t after_call_count;
};

static enum verdict function_explore(struct code_flow *flow, uint64_t address,
				     enum start_kind kind);

static uint32_t site_number(struct code_flow *flow, uint64_t address)
{
	uint32_t number = interner_add(&flow->addresses, &address, sizeof(address));

	if (number == flow->sites.count)
		vector_push(&flow->sites, (struct site){ .address = address });
	return number;
}

/* Valid until the next new address. */
static struct site *site_at(struct code_flow *flow, uint64_t address)
{
	uint32_t number = site_number(flow, address);

	return &flow->sites.items[number];
}

static bool in_gap(const struct code_flow *flow, uint64_t address)
{
	return address >= flow->scope.code.first && address < flow->scope.code.end &&
	       elf_code_segment(flow->file, address) && !code_map_find(flow->map, address);
}

static bool is_start(struct code_flow *flow, uint64_t address)
{
	return site_at(flow, address)->is_start ||
	       (flow->scope.is_local && function_begins_at(flow->file, address));
}

/* A byte inside an instruction, or in data, may spell a return too. */
static bool is_likely_start(struct code_flow *flow, uint64_t address)
{
	return address % instruction_set.function_alignment == 0 || is_start(flow, address);
}

static bool decode(struct code_flow *flow, uint64_t address, struct instruction *ret)
{
	return ++flow->decoded <= flow->scope.max_decoded &&
	       instruction_at(flow->file, address, ret);
}

static bool is_elsewhere(struct code_flow *flow, const struct attempt *attempt, uint64_t address)
{
	return !in_gap(flow, address) || (address != attempt->function && is_start(flow, address));
}

static void reach(struct code_flow *flow, struct attempt *attempt, uint64_t address,
		  const struct frame_state *state)
{
	uint32_t number = site_number(flow, address);
	struct site *site = &flow->sites.items[number];
	struct frame_state joined = site->state;

	if (!site->attempt) {
		site->attempt = attempt->number;
		site->function = attempt->function;
		site->state = *state;
		vector_push(&attempt->reached, number);
		vector_push(&attempt->queue, number);
	} else if (!frame_state_join(&joined, state)) {
		attempt->failed = true;
	} else if (site->attempt != attempt->number) {
		/* Code that was accepted stays as it is, so its rule must hold on this path too. */
		attempt->failed |=
			frame_state_rule(&joined).base != frame_state_rule(&site->state).base;
		attempt->returns = attempt->plausible = true;
		attempt->has_balanced_return |= joined.sp != DEPTH_UNKNOWN &&
						joined.places[FOLLOWED_LR] != PLACE_LOST &&
						is_likely_start(flow, attempt->function);
	} else if (frame_states_differ(&joined, &site->state)) {
		site->state = joined;
		vector_push(&attempt->queue, number);
	}
}

/* The function returns here, or jumps to the start of another. */
static void exit_note(struct code_flow *flow, struct attempt *attempt,
		      const struct frame_state *state)
{
	attempt->has_balanced_return |= frame_state_is_unwound(state) &&
					state->places[FOLLOWED_LR] != PLACE_LOST &&
					is_likely_start(flow, attempt->function);
}

static void jump(struct code_flow *flow, struct attempt *attempt, uint64_t target,
		 const struct frame_state *state)
{
	const struct code_range *range = code_map_find(flow->map, target);

	if (!is_elsewhere(flow, attempt, target)) {
		reach(flow, attempt, target, state);
		return;
	}
	if (range ? range->function == target : is_start(flow, target))
		exit_note(flow, attempt, state);
	attempt->plausible |= frame_state_is_unwound(state);
	attempt->returns |= !frame_state_is_unwound(state) ||
			    function_explore(flow, target, START_CERTAIN) != VERDICT_NEVER_RETURNS;
}

static void call_note(struct code_flow *flow, struct attempt *attempt, uint64_t next,
		      const struct frame_state *state)
{
	struct instruction padding;

	attempt->plausible |= frame_state_can_call(state);
	if (!flow->scope.is_local)
		return;
	while (next % instruction_set.function_alignment && decode(flow, next, &padding) &&
	       padding.is_padding)
		next += padding.length;
	if (next % instruction_set.function_alignment == 0)
		attempt->after_calls[attempt->after_call_count++ % MAX_AFTER_CALLS] = next;
}

static void follow(struct code_flow *flow, struct attempt *attempt, uint64_t address,
		   const struct instruction *instruction, struct frame_state state)
{
	uint64_t next = address + instruction->length;
	struct frame_state taken = state;

	if (instruction_calls(instruction))
		call_note(flow, attempt, next, &state);
	switch (instruction->flow) {
	case FLOW_BRANCH:
		if (state.role == ROLE_CLONING && instruction->when_zero) {
			taken.role = instruction->when_zero > 0 ? ROLE_ROOT : ROLE_CALLED;
			state.role = instruction->when_zero > 0 ? ROLE_CALLED : ROLE_ROOT;
		}
		jump(flow, attempt, instruction->target, &taken);
		break;
	case FLOW_JUMP:
		jump(flow, attempt, instruction->target, &state);
		return;
	case FLOW_CALL:
		if (function_explore(flow, instruction->target, START_CERTAIN) ==
		    VERDICT_NEVER_RETURNS)
			return;
		break;
	case FLOW_JUMP_INDIRECT:
		/* V8 takes its frame down, and then jumps with arguments on the stack. */
		if (!frame_state_is_unwound(&state) && frame_state_rule(&state).kind == RULE_CFA &&
		    attempt->has_record <= frame_state_has_record(&state)) {
			attempt->has_switch = true;
			attempt->at_switch = state;
		}
		attempt->returns = attempt->plausible = true;
		return;
	case FLOW_RETURN:
		attempt->failed |= state.role != ROLE_ROOT && state.sp != ENTRY_CFA_OFFSET &&
				   state.sp != DEPTH_UNKNOWN;
		exit_note(flow, attempt, &state);
		attempt->returns = attempt->plausible = true;
		return;
	case FLOW_HALT:
		return;
	default:
		break;
	}
	if (!is_elsewhere(flow, attempt, next))
		reach(flow, attempt, next, &state);
	else
		attempt->returns |= frame_state_is_unwound(&state);
}

static bool is_dead_end(const struct frame_state *state, const struct instruction *instruction)
{
	return instruction->flow == FLOW_SYSCALL && state->syscall == instruction_set.exit;
}

/* Returns whether the attempt was kept. */
static bool attempt_run(struct code_flow *flow, struct attempt *attempt, uint64_t address,
			struct frame_state state, enum start_kind kind)
{
	bool kept;

	attempt->number = ++flow->attempts;
	reach(flow, attempt, address, &state);
	while (attempt->queue.count && !attempt->failed) {
		struct site *site =
			&flow->sites.items[attempt->queue.items[--attempt->queue.count]];
		struct instruction instruction;

		attempt->failed = !decode(flow, site->address, &instruction);
		if (attempt->failed)
			break;
		site->length = instruction.length;
		state = site->state;
		if (is_dead_end(&state, &instruction)) {
			attempt->plausible = true;
			continue;
		}
		frame_state_step(&state, &instruction);
		/* The new thread is first seen inside the system call. */
		if (state.role == ROLE_CLONING)
			site->state.role = ROLE_CLONING;
		attempt->has_record |= frame_state_has_record(&state);
		follow(flow, attempt, site->address, &instruction, state);
	}
	kept = !attempt->failed && (kind < START_GUESSED || attempt->plausible) &&
	       (kind != START_IF_PROVEN || attempt->has_record || attempt->has_balanced_return) &&
	       (kind != START_CASE || attempt->returns);
	for (size_t i = 0; !kept && i < attempt->reached.count; i++) {
		struct site *site = &flow->sites.items[attempt->reached.items[i]];

		site->attempt = 0;
		site->rejections += site->rejections < MAX_REJECTIONS;
	}
	vector_free(&attempt->reached);
	vector_free(&attempt->queue);
	return kept;
}

/* The last byte of a padding of zeros would spell an instruction with the code after it. */
static bool is_last_zero(const struct code_flow *flow, uint64_t address)
{
	struct cursor code = elf_memory_at(flow->file, address);

	return (address + 1) % instruction_set.function_alignment == 0 && !cursor_u8(&code);
}

/*
 * Moves *@address to the next instruction before @end that nothing has reached and that nothing
 * runs on into. With @in_block, the instruction at *@address is known not to be such a one.
 */
static bool next_orphan(struct code_flow *flow, uint64_t *address, uint64_t end, bool in_block,
			bool stop_at_function)
{
	while (*address < end && flow->decoded < flow->scope.max_decoded) {
		const struct site *site = site_at(flow, *address);
		struct instruction instruction;

		if (stop_at_function && !in_block &&
		    (is_start(flow, *address) || !in_gap(flow, *address)))
			return false;
		if (site->attempt && site->length) {
			*address += site->length;
			in_block = false;
		} else if ((!in_block && is_last_zero(flow, *address)) ||
			   !decode(flow, *address, &instruction)) {
			*address += instruction_set.alignment;
		} else if (in_block || instruction.is_padding) {
			*address += instruction.length;
			in_block &= !instruction_ends_block(&instruction);
		} else {
			return true;
		}
	}
	return false;
}

/* The cases of a switch are reached through a table. They are the blocks that fit its frame. */
static void cases_explore(struct code_flow *flow, uint64_t function, struct frame_state state)
{
	for (uint64_t address = function; next_orphan(flow, &address, UINT64_MAX, true, true);) {
		struct attempt attempt = { .function = function };

		/* A block that only traps lies between cases. Without starts, it may end them too.
		 */
		if (!attempt_run(flow, &attempt, address, state, START_CASE) &&
		    (attempt.failed || !flow->scope.is_local))
			return;
	}
}

/*
 * Where callees are not explored, a call that never returns seems to run on into the next function.
 * So after a failure, the places after calls are tried as functions, and then this one again.
 */
static bool function_attempt(struct code_flow *flow, struct attempt *attempt,
			     struct frame_state state, enum start_kind kind)
{
	bool kept, has_found = false;

	flow->depth++;
	kept = attempt_run(flow, attempt, attempt->function, state, kind);
	flow->depth--;
	if (!attempt->failed || !attempt->has_record || flow->is_probing)
		return kept;
	flow->is_probing = true;
	for (size_t i = 0; i < MIN(attempt->after_call_count, MAX_AFTER_CALLS); i++) {
		function_explore(flow, attempt->after_calls[i], START_IF_PROVEN);
		has_found |= site_at(flow, attempt->after_calls[i])->is_start;
	}
	*attempt = (struct attempt){ .function = attempt->function, .failed = !has_found };
	kept = has_found && function_attempt(flow, attempt, state, kind);
	flow->is_probing = false;
	return kept;
}

static enum verdict function_explore(struct code_flow *flow, uint64_t address, enum start_kind kind)
{
	struct frame_state state = frame_state_at_entry();
	struct attempt attempt = { .function = address };
	struct site *site;
	bool kept;

	if (!in_gap(flow, address) || (flow->scope.is_local && flow->depth))
		return VERDICT_NONE;
	site = site_at(flow, address);
	site->is_start |= kind < START_GUESSED;
	if (site->verdict || site->attempt || flow->depth == MAX_CALL_DEPTH)
		return site->verdict;
	site->verdict = VERDICT_PENDING;
	if (kind == START_ROOT)
		state.role = ROLE_ROOT;

	kept = function_attempt(flow, &attempt, state, kind);
	flow->depth++;
	if (kept && attempt.has_switch)
		cases_explore(flow, address, attempt.at_switch);
	flow->depth--;

	site = site_at(flow, address);
	site->is_start |= kept;
	if (kept)
		site->verdict = attempt.returns ? VERDICT_RETURNS : VERDICT_NEVER_RETURNS;
	else
		site->verdict = attempt.failed ? VERDICT_REJECTED : VERDICT_NONE;
	return site->verdict;
}

struct code_flow *code_flow_create(const struct elf_file *file, struct code_map *map,
				   struct flow_scope scope)
{
	struct code_flow *flow = NEW(struct code_flow);

	flow->file = file;
	flow->map = map;
	flow->scope = scope;
	vector_reserve(&flow->sites, 1);
	return flow;
}

void code_flow_mark_start(struct code_flow *flow, uint64_t address)
{
	if (elf_code_segment(flow->file, address) && !code_map_find(flow->map, address))
		site_at(flow, address)->is_start = true;
}

/*
 * On arm64 an address takes two instructions and is not seen, but a prologue's first instruction
 * marks a start.
 */
void code_flow_find_starts(struct code_flow *flow, uint64_t start, uint64_t end)
{
	struct instruction instruction;
	bool after_call = false;

	for (uint64_t at = start; at < end && flow->decoded < flow->scope.max_decoded / 2;
	     at += instruction.length) {
		if (!decode(flow, at, &instruction))
			instruction = (struct instruction){ .length = instruction_set.alignment };
		code_flow_mark_start(flow, instruction.flow == FLOW_CALL ? instruction.target :
									   instruction.reference);
		if (after_call && instruction.sp.offset < 0 && instruction.stored[FOLLOWED_LR].base)
			code_flow_mark_start(flow, at);
		after_call =
			instruction_calls(&instruction) || (after_call && instruction.is_padding);
	}
}

void code_flow_explore(struct code_flow *flow, uint64_t address, enum start_kind kind)
{
	function_explore(flow, address, kind);
}

void code_flow_sweep(struct code_flow *flow, uint64_t start, uint64_t end, enum start_kind kind)
{
	start += -start % instruction_set.alignment;
	for (bool tried = false; next_orphan(flow, &start, end, tried, false); tried = true)
		if (site_at(flow, start)->rejections < MAX_REJECTIONS || is_start(flow, start))
			function_explore(flow, start, kind);
}

static int site_compare(const void *a, const void *b)
{
	return COMPARE(((const struct site *)a)->address, ((const struct site *)b)->address);
}

/*
 * The code has moved its return address, or lost track of its stack. If its runtime keeps frame
 * pointers, those lead to the caller.
 */
static bool is_left_to_frame_pointer(const struct frame_state *state)
{
	if (state->role == ROLE_ROOT)
		return false;
	return state->places[FOLLOWED_LR] == PLACE_LOST ? frame_state_has_link(state) :
							  frame_state_rule(state).kind == RULE_STOP;
}

size_t code_flow_finish(struct code_flow *flow, struct code_layer *layer)
{
	size_t decoded = flow->decoded;

	vector_sort(&flow->sites, site_compare);
	vector_foreach(site, &flow->sites)
		if (site->attempt && !is_left_to_frame_pointer(&site->state))
			code_layer_add(flow->map, layer,
				       (struct code_range){ .start = site->address,
							    .end = site->address + site->length,
							    .function = site->function,
							    .source = RULES_FROM_CODE },
				       frame_state_rule(&site->state));
	interner_deinit(&flow->addresses);
	vector_free(&flow->sites);
	free(flow);
	return decoded;
}

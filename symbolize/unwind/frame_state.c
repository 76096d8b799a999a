#include "symbolize/unwind/frame_state.h"

#define MAX_FRAME_SIZE (1 << 30)

struct frame_state frame_state_at_entry(void)
{
	return (struct frame_state){ .sp = ENTRY_CFA_OFFSET,
				     .fp = DEPTH_UNKNOWN,
				     .copy.slot = DEPTH_UNKNOWN,
				     .may_have_saved_others = ARCH_HAS_LINK_REGISTER,
				     .places[FOLLOWED_LR] = ARCH_HAS_LINK_REGISTER ?
								    PLACE_SAME :
								    ENTRY_RETURN_ADDRESS };
}

static int32_t depth_of(const struct frame_state *state, struct operand operand)
{
	int64_t depth = operand.base == BASE_SP ? state->sp : state->fp;

	if ((operand.base != BASE_SP && operand.base != BASE_FP) || depth == DEPTH_UNKNOWN)
		return DEPTH_UNKNOWN;
	depth -= operand.offset;
	return depth > -MAX_FRAME_SIZE && depth < MAX_FRAME_SIZE ? (int32_t)depth : DEPTH_UNKNOWN;
}

static int16_t place_of(const struct frame_state *state, struct operand operand)
{
	return place_at(PLACE_CFA, -(int64_t)depth_of(state, operand));
}

static bool is_at_slot(const struct sp_copy *copy, const struct instruction *instruction)
{
	return instruction->memory.base == BASE_SP && copy->slot != DEPTH_UNKNOWN &&
	       instruction->memory.offset == copy->slot;
}

/* @state has had the instruction's other effects. */
static void copy_step(struct frame_state *state, const struct frame_state *before,
		      const struct instruction *instruction)
{
	const uint32_t sp = REGISTER_BIT(ARCH_SP);
	struct sp_copy *copy = &state->copy;

	if (instruction->moved_from == sp && instruction->moved_to && before->sp != DEPTH_UNKNOWN) {
		*copy = (struct sp_copy){ before->sp, instruction->moved_to, DEPTH_UNKNOWN };
		return;
	}
	if (instruction->moved_to == sp &&
	    (instruction->moved_from & copy->holder || is_at_slot(copy, instruction)))
		state->sp = copy->depth;
	if (instruction->moved_from & copy->holder && instruction->memory.base == BASE_SP &&
	    state->sp == DEPTH_UNKNOWN)
		copy->slot = (int32_t)instruction->memory.offset;
	else if ((instruction->stores && is_at_slot(copy, instruction)) ||
		 instruction->sp.base > BASE_SP ||
		 (instruction->sp.base &&
		  llabs(copy->slot - instruction->sp.offset) >= MAX_FRAME_SIZE))
		copy->slot = DEPTH_UNKNOWN;
	else if (instruction->sp.base && copy->slot != DEPTH_UNKNOWN)
		copy->slot -= (int32_t)instruction->sp.offset;
	copy->holder &= ~instruction->overwritten;
	/* A helper in the same file of assembly may keep any register for a caller without a slot.
	 */
	if (instruction->flow == FLOW_CALL_INDIRECT ||
	    (instruction->flow == FLOW_CALL && copy->slot != DEPTH_UNKNOWN))
		copy->holder &= REGISTER_BIT(ARCH_AUX);
}

void frame_state_step(struct frame_state *state, const struct instruction *instruction)
{
	const struct frame_state before = *state;

	for (size_t i = 0; i < FOLLOWED_COUNT; i++) {
		int16_t *place = &state->places[i];
		int16_t stored = place_of(&before, instruction->stored[i]);

		if (*place == PLACE_SAME && stored != PLACE_LOST)
			*place = stored;
		else if (*place != PLACE_LOST &&
			 *place == place_of(&before, instruction->loaded[i]))
			*place = PLACE_SAME;
		else if (*place == PLACE_SAME && instruction->written[i])
			*place = PLACE_LOST;
	}
	if (instruction->sp.base)
		state->sp = depth_of(&before, instruction->sp);
	if (instruction->written[FOLLOWED_FP])
		state->fp = depth_of(&before, instruction->fp);
	copy_step(state, &before, instruction);
	state->may_have_saved_others |=
		instruction->stores &&
		instruction->moved_from & ~(REGISTER_BIT(ARCH_FP) | REGISTER_BIT(ARCH_AUX));
	/* Once a call's return address is popped, anything may be pushed in its place. */
	if (!ARCH_HAS_LINK_REGISTER && state->sp != DEPTH_UNKNOWN && state->sp < ENTRY_CFA_OFFSET)
		state->places[FOLLOWED_LR] = PLACE_LOST;

	if (instruction->sets_syscall)
		state->syscall = (int16_t)instruction->syscall;
	if (instruction->flow == FLOW_SYSCALL) {
		if (state->role == ROLE_CALLED && frame_state_is_unwound(state) &&
		    (state->syscall == instruction_set.clone || state->syscall == SYSCALL_CLONE3))
			state->role = ROLE_CLONING;
		state->syscall = 0;
	}
}

bool frame_state_join(struct frame_state *state, const struct frame_state *other)
{
	bool sp_contradicts =
		state->sp != other->sp && state->sp != DEPTH_UNKNOWN && other->sp != DEPTH_UNKNOWN;

	if (state->role == ROLE_ROOT || other->role == ROLE_ROOT)
		return state->role == other->role;
	if (state->sp != other->sp)
		state->sp = DEPTH_UNKNOWN;
	if (state->fp != other->fp)
		state->fp = DEPTH_UNKNOWN;
	state->may_have_saved_others |= other->may_have_saved_others;
	if (state->copy.depth != other->copy.depth || state->copy.holder != other->copy.holder)
		state->copy.holder = 0;
	if (state->copy.depth != other->copy.depth || state->copy.slot != other->copy.slot)
		state->copy.slot = DEPTH_UNKNOWN;
	for (size_t i = 0; i < FOLLOWED_COUNT; i++)
		if (state->places[i] != other->places[i])
			state->places[i] = PLACE_LOST;
	return !sp_contradicts || state->fp != DEPTH_UNKNOWN;
}

bool frame_states_differ(const struct frame_state *a, const struct frame_state *b)
{
	return a->sp != b->sp || a->fp != b->fp ||
	       a->may_have_saved_others != b->may_have_saved_others ||
	       memcmp(&a->copy, &b->copy, sizeof(a->copy)) != 0 ||
	       memcmp(a->places, b->places, sizeof(a->places)) != 0;
}

bool frame_state_is_unwound(const struct frame_state *state)
{
	return state->sp == ENTRY_CFA_OFFSET &&
	       (!ARCH_HAS_LINK_REGISTER || state->places[FOLLOWED_LR] == PLACE_SAME);
}

bool frame_state_can_call(const struct frame_state *state)
{
	return state->sp > 0 && state->sp % 16 == 0 &&
	       PLACE_KIND(state->places[FOLLOWED_LR]) == PLACE_CFA;
}

bool frame_state_has_link(const struct frame_state *state)
{
	return state->fp >= 16 && state->places[FOLLOWED_FP] == place_at(PLACE_CFA, -state->fp);
}

bool frame_state_has_record(const struct frame_state *state)
{
	return frame_state_has_link(state) &&
	       state->places[FOLLOWED_LR] == place_at(PLACE_CFA, 8 - state->fp);
}

static void copy_use(const struct sp_copy *copy, struct unwind_rule *rule)
{
	/* The slot comes first, since a callee may overwrite the register. */
	if (copy->slot != DEPTH_UNKNOWN && copy->depth <= INT16_MAX) {
		rule->kind = RULE_CFA_LOAD;
		rule->base = ARCH_SP;
		rule->offset = copy->slot;
		rule->addend = (int16_t)copy->depth;
	} else if (copy->holder) {
		rule->base = __builtin_ctz(copy->holder);
		rule->offset = copy->depth;
	}
}

struct unwind_rule frame_state_rule(const struct frame_state *state)
{
	/* A frame pointer holds even where a callee pops its own arguments. */
	bool by_fp = state->sp == DEPTH_UNKNOWN || frame_state_has_record(state);
	struct unwind_rule rule = {
		.kind = RULE_CFA,
		.base = by_fp ? ARCH_FP : ARCH_SP,
		.flags = (state->role == ROLE_CLONING ? RULE_AFTER_CLONE : 0) |
			 (state->may_have_saved_others ? 0 : RULE_KEEPS_REGISTERS),
		.offset = by_fp ? state->fp : state->sp,
		.return_address = state->places[FOLLOWED_LR],
		.fp = state->places[FOLLOWED_FP],
		.aux = state->places[FOLLOWED_AUX],
	};

	if (state->role == ROLE_ROOT)
		return RULE_STOPPING(STOP_WHOLE);
	if (rule.offset == DEPTH_UNKNOWN)
		copy_use(&state->copy, &rule);
	if ((rule.kind == RULE_CFA ? rule.offset : rule.addend) < ENTRY_CFA_OFFSET ||
	    rule.return_address == PLACE_LOST)
		return RULE_STOPPING(STOP_NO_RULE);
	if (rule.return_address == PLACE_SAME)
		rule.return_address = ENTRY_RETURN_ADDRESS;
	return rule;
}

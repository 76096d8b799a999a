/* The effect of an arm64 instruction on the frame. It is included as decode_x86_64.h is. */
#pragma once

#define A64_FP 29
#define A64_LR 30
#define A64_SP 31

#define A64_TARGET(word) ((word) % 32)
#define A64_BASE(word) (((word) >> 5) % 32)

INLINE int32_t signed_field(uint32_t word, uint32_t lowest, uint32_t bits)
{
	return (int32_t)(word << (32 - lowest - bits)) >> (32 - bits);
}

/* By convention a tail call goes through x16 or x17. After an addition, the jump is a switch's. */
INLINE bool is_tail_call(const struct code_scan *scan, uint32_t word)
{
	uint32_t before = code_word(scan, -4);

	return (A64_BASE(word) | 1) == 17 &&
	       !(before >> 24 == 0x8b && A64_TARGET(before) == A64_BASE(word));
}

INLINE void effect_of_branch(struct code_scan *scan, uint32_t word)
{
	struct code_effect *effect = &scan->effect;

	if (word >> 26 == 0x05) {
		effect->flow = CODE_JUMPS;
		effect->target = 4 * signed_field(word, 0, 26);
	} else if (word >> 26 == 0x25 || (word & 0xfeff0000) == 0xd63f0000) {
		effect->flow = CODE_CALLS;
	} else if (word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000) {
		effect->flow = CODE_BRANCHES;
		effect->target = 4 * signed_field(word, 5, 19);
	} else if ((word & 0x7e000000) == 0x36000000) {
		effect->flow = CODE_BRANCHES;
		effect->target = 4 * signed_field(word, 5, 14);
	} else if (word == 0xd65f03c0 || (word | 0x400) == 0xd65f0fff) {
		effect->flow = CODE_RETURNS;
	} else if (word >> 16 == 0xd61f && is_tail_call(scan, word)) {
		effect->flow = CODE_JUMPS_BY_REGISTER;
	} else if (word >> 24 != 0xd5 && (word & 0xffe0001f) != 0xd4000001) {
		/* All but system instructions and system calls. */
		effect->flow = CODE_STOPS;
	}
}

/* For a load or store of the link register without the frame pointer. A store ends the path. */
INLINE void effect_of_lone_lr(struct code_effect *effect, bool loads)
{
	if (loads)
		effect->action = ACTION_SET_LR;
	else
		effect->flow = CODE_STOPS;
}

INLINE void effect_of_pair(struct code_effect *effect, uint32_t word)
{
	bool is_vector = word >> 26 & 1, loads = word >> 22 & 1;
	uint32_t second = (word >> 10) % 32, indexing = (word >> 23) % 4;
	int32_t offset = signed_field(word, 15, 7) * (4 << (is_vector ? word >> 30 : word >> 31));

	if (A64_BASE(word) == A64_SP && indexing % 2)
		effect->sp_change = offset;
	if (is_vector)
		return;
	if (A64_BASE(word) == A64_SP && A64_TARGET(word) == A64_FP && second == A64_LR) {
		effect->action = loads ? ACTION_RESTORE_FP : ACTION_BEGIN_FRAME;
		effect->action_offset = indexing == 1 ? 0 : offset;
	} else if (A64_TARGET(word) == A64_LR || second == A64_LR) {
		effect_of_lone_lr(effect, loads);
	}
}

INLINE void effect_of_single(struct code_effect *effect, uint32_t word)
{
	bool is_vector = word >> 26 & 1, has_small_offset = !(word & 0x01200000);
	int32_t offset = has_small_offset ? signed_field(word, 12, 9) : 0;

	if (A64_BASE(word) == A64_SP && word >> 10 & 1)
		effect->sp_change = offset;
	if (!is_vector && A64_TARGET(word) == A64_LR)
		effect_of_lone_lr(effect, (word >> 22) % 4);
	else if (A64_BASE(word) == A64_FP && offset < 0)
		effect->action = ACTION_USE_FRAME;
}

INLINE void effect_of_addition(struct code_effect *effect, uint32_t word)
{
	int32_t amount = (int32_t)((word >> 10) % 4096 << (word >> 22 & 1) * 12);

	if (A64_TARGET(word) == A64_FP)
		effect->action = A64_BASE(word) == A64_SP ? ACTION_BEGIN_FRAME : ACTION_SET_FP;
	if (A64_TARGET(word) != A64_SP)
		return;
	effect->sp_change = word >> 30 & 1 ? -amount : amount;
	if (A64_BASE(word) != A64_SP)
		effect->sp_origin = A64_BASE(word) == A64_FP ? SP_FROM_FP : SP_FROM_ELSEWHERE;
}

/* Besides the addition of a constant, only these can write the stack pointer. */
INLINE bool can_write_sp(uint32_t word)
{
	bool is_logical = (word & 0x1f800000) == 0x12000000 && (word >> 29) % 4 != 3;

	return is_logical || (word & 0x3fe00000) == 0x0b200000;
}

WALKER int decode_effect(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);
	struct code_effect *effect;
	uint32_t word;

	if (!scan)
		return 0;
	word = code_word(scan, 0);
	effect = &scan->effect;
	*effect = (struct code_effect){ .length = 4 };
	if (!(word >> 16))
		effect->flow = CODE_STOPS;
	else if ((word & 0x1c000000) == 0x14000000)
		effect_of_branch(scan, word);
	else if ((word & 0x3a000000) == 0x28000000)
		effect_of_pair(effect, word);
	else if ((word & 0x3a000000) == 0x38000000)
		effect_of_single(effect, word);
	else if (A64_TARGET(word) == A64_LR && !(word >> 26 & 1))
		effect->action = ACTION_SET_LR;
	else if ((word & 0xbf800000) == 0x91000000)
		effect_of_addition(effect, word);
	else if (A64_TARGET(word) == A64_SP && can_write_sp(word))
		effect->sp_origin = SP_FROM_ELSEWHERE;
	return 0;
}

/* Sets scan->effect from the instruction at the path's pc. */
INLINE void code_decode(walk_handle handle)
{
	decode_effect(handle);
}

/*
 * Whether the instruction that restores the frame pointer is in the epilogue of a method that
 * HotSpot has compiled. Only such a one goes on to compare the stack pointer with a safepoint mark.
 */
INLINE bool code_ends_method(const struct code_scan *scan)
{
	/* It follows the addition to sp and the load of the mark: cmp sp, x8. */
	return code_word(scan, 12) == 0xeb2863ff;
}

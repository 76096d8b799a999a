/*
 * Finds the frame of code that has no rules, by following its instructions from where it stands
 * until they build a frame, use one or return. It compiles both for BPF and for the host. The file
 * that includes it defines WALKER and walk_handle as bpf/programs/target.bpf.h does, and:
 *
 *   struct code_scan *code_scan_of(walk_handle handle);
 *   bool code_read(walk_handle handle, uint64_t address, uint8_t *to);   an aligned CODE_LINE
 */
#pragma once

#include "bpf/unwind/code_fetch.h"

#define MAX_SCAN_STEPS 256

/* The largest frame that code without rules is believed to have. */
#define MAX_GUESSED_FRAME (1 << 20)

/* Ends the path, and takes up the nearest branch: compilers put rare cases last. */
INLINE enum scan_result path_abandon(struct code_scan *scan)
{
	scan->path = scan->branches[0];
	scan->branches[0] = scan->branches[1];
	scan->branches[1].pc = 0;
	return scan->path.pc ? SCAN_RUNNING : (enum scan_result)scan->fallback;
}

/* Whether the return address is still where the call has put it. */
INLINE bool path_is_balanced(const struct code_path *path)
{
	if (ARCH_HAS_LINK_REGISTER)
		return !path->has_lost_lr;
	return path->sp_origin == SP_FROM_ITSELF && path->sp > path->highest_push;
}

/* The path leaves the function here. */
INLINE enum scan_result path_leave(struct code_scan *scan, enum scan_result result)
{
	const struct code_path *path = &scan->path;

	if (path_is_balanced(path))
		return result;
	if (path->has_called || path->has_set_fp)
		return path_abandon(scan);
	if (result == SCAN_RETURN && path->on_top != NO_REGISTER)
		return SCAN_RETURN_PUSHED;
	scan->fallback = SCAN_RETURN_MOVED;
	return path_abandon(scan);
}

/* A prologue after a call is another function's: that call never returns. */
INLINE enum scan_result path_begin_frame(struct code_scan *scan)
{
	if (scan->path.has_called)
		return path_abandon(scan);
	/* On x86-64 the frame pointer has been pushed. On arm64, a part of the frame may exist. */
	scan->path.sp += 8;
	if (ARCH_HAS_LINK_REGISTER)
		scan->path.sp_origin = SP_FROM_ELSEWHERE;
	return path_leave(scan, SCAN_RETURN);
}

/* Whether @slot is where the frame pointer points, and has not been written by the path. */
INLINE bool path_is_at_record(const struct code_scan *scan, int64_t slot)
{
	if (scan->path.sp_origin == SP_FROM_FP)
		return !slot;
	return scan->path.sp_origin == SP_FROM_ITSELF && slot == scan->fp_slot &&
	       slot != scan->path.fp_saved_at;
}

INLINE void path_branch(struct code_scan *scan, uint64_t target)
{
	struct code_path *branches = scan->branches;

	/* An unused branch has pc 0, which counts as the farthest once 1 is subtracted. */
	if (target <= scan->path.pc || target == branches[0].pc || target - 1 >= branches[1].pc - 1)
		return;
	if (target - 1 < branches[0].pc - 1) {
		branches[1] = branches[0];
		branches[0] = scan->path;
		branches[0].pc = target;
	} else {
		branches[1] = scan->path;
		branches[1].pc = target;
	}
}

INLINE enum scan_result path_advance(struct code_scan *scan)
{
	struct code_path *path = &scan->path;
	uint64_t target = path->pc + scan->effect.target, next = path->pc + scan->effect.length;

	switch (scan->effect.flow) {
	case CODE_FALLS_THROUGH:
		break;
	case CODE_BRANCHES:
		path_branch(scan, target);
		break;
	case CODE_JUMPS:
		/* A jump back into what has been followed closes a loop. */
		if (target <= path->pc && target >= scan->lowest) {
			scan->has_looped = true;
			return path_abandon(scan);
		}
		if (target < scan->lowest)
			scan->lowest = target;
		next = target;
		break;
	case CODE_CALLS:
		path->has_called = path->has_lost_lr = scan->has_met_call = true;
		break;
	case CODE_JUMPS_BY_MEMORY:
		if (!path_is_balanced(path))
			return path_abandon(scan);
		__attribute__((fallthrough));
	case CODE_JUMPS_BY_REGISTER:
		return path->has_called ? path_abandon(scan) : path_leave(scan, SCAN_TAIL_CALL);
	case CODE_RETURNS:
		return path_leave(scan, SCAN_RETURN);
	default:
		return path_abandon(scan);
	}
	path->pc = next;
	if (next == scan->branches[0].pc) {
		scan->branches[0] = scan->branches[1];
		scan->branches[1].pc = 0;
	}
	return SCAN_RUNNING;
}

/* Applies scan->effect. Returns an enum scan_result. */
WALKER int path_step(walk_handle handle)
{
	struct code_scan *scan = code_scan_of(handle);
	const struct code_effect *effect;
	struct code_path *path;
	int64_t slot, sp;

	if (!scan)
		return SCAN_UNKNOWN;
	effect = &scan->effect;
	path = &scan->path;
	scan->steps++;
	if (effect->sp_origin) {
		path->sp_origin = path->has_set_fp ? SP_FROM_ELSEWHERE : effect->sp_origin;
		path->sp = 0;
	}
	if ((effect->sp_origin || effect->sp_change) && effect->action != ACTION_SAVE_FP)
		path->on_top = effect->action == ACTION_PUSH ? effect->operand : NO_REGISTER;
	slot = (int64_t)path->sp + effect->action_offset;
	sp = (int64_t)path->sp + effect->sp_change;
	if ((uint64_t)((slot + MAX_GUESSED_FRAME) | (sp + MAX_GUESSED_FRAME)) >=
	    2UL * MAX_GUESSED_FRAME)
		return path_abandon(scan);

	switch (effect->action) {
	case ACTION_SAVE_FP:
		if (!path->has_set_fp && !path->has_called && path->fp_saved_at == NO_SLOT)
			path->fp_saved_at = (int32_t)slot;
		break;
	case ACTION_PUSH:
		if (slot > path->highest_push)
			path->highest_push = (int32_t)slot;
		break;
	case ACTION_POP:
		if (!slot && path->sp_origin == SP_FROM_ITSELF && path->highest_push < 0)
			path->popped = effect->operand;
		break;
	case ACTION_RESTORE_FP:
		if (path_is_at_record(scan, slot))
			return code_ends_method(scan) ? SCAN_OWN_METHOD : SCAN_OWN_FRAME;
		if (path->sp_origin != SP_FROM_ITSELF)
			return path_abandon(scan);
		path->fp_restored_from = slot == path->fp_saved_at ? NO_SLOT : (int32_t)slot;
		path->has_lost_lr = false;
		__attribute__((fallthrough));
	case ACTION_SET_FP:
		path->has_set_fp = true;
		break;
	case ACTION_BEGIN_FRAME:
		return path_begin_frame(scan);
	case ACTION_USE_FRAME:
		/*
		 * Before any call, the code may be a helper that works in its caller's frame. A
		 * register that does not point into the stack is no frame pointer.
		 */
		if (path->has_called && !path->has_set_fp && scan->fp_slot != NO_SLOT)
			return SCAN_OWN_FRAME;
		break;
	case ACTION_SET_LR:
		path->has_lost_lr = true;
		break;
	default:
		break;
	}
	path->sp = (int32_t)sp;
	return path_advance(scan);
}

/*
 * Follows at most @limit instructions from @pc, which @is_return if a call returns there. The frame
 * pointer points at @fp_slot, or else that is NO_SLOT. Returns an enum scan_result.
 */
WALKER int code_scan_run(walk_handle handle, uint64_t pc, int is_return, int32_t fp_slot,
			 uint32_t limit)
{
	struct code_scan *scan = code_scan_of(handle);
	int result = SCAN_RUNNING;

	if (!scan)
		return SCAN_UNKNOWN;
	scan->path = (struct code_path){ .pc = pc,
					 .highest_push = -1,
					 .fp_saved_at = NO_SLOT,
					 .fp_restored_from = NO_SLOT,
					 .popped = NO_REGISTER,
					 .on_top = NO_REGISTER,
					 .has_called = is_return,
					 .has_lost_lr = is_return };
	scan->branches[0].pc = scan->branches[1].pc = 0;
	scan->lowest = pc;
	scan->fp_slot = fp_slot;
	scan->fallback = SCAN_UNKNOWN;
	scan->has_met_call = is_return;
	scan->has_looped = false;
	scan->steps = 0;
	scan->buffer_start = pc + CODE_BUFFER_SIZE;
	for (uint32_t i = 0; i < MAX_SCAN_STEPS && i < limit && !result; i++) {
		code_fetch(handle);
		code_decode(handle);
		result = path_step(handle);
	}
	return result ?: scan->fallback;
}

/*
 * The step from a frame in code that has no rules. Its frame pointer may be an ancestor's, which
 * would skip callers, so it is followed only if the stack or the code shows it to be the frame's
 * own. The file that includes this one defines what bpf/unwind/unwind.h and bpf/unwind/code_scan.h
 * ask for, and:
 *
 *   struct unwind_env *unwind_env_of(walk_handle handle);
 *   struct unwind_state *unwind_state_of(struct unwind_env *env);
 *   int address_is_code(walk_handle handle, uint64_t address);
 *
 * A WALKER must use each of its arguments on each architecture that calls it. Otherwise clang
 * leaves the argument's register unset, and the verifier refuses the call.
 */
#pragma once

#include "bpf/unwind/code_scan.h"
#include "bpf/unwind/unwind.h"

/* Words of a frame that are searched for a return address. A larger frame may hold one. */
#define MAX_SEARCHED_WORDS 256

/* The most words and instructions that one walk examines. */
#define MAX_WALK_EFFORT 32768

/*
 * Whether the word at @address may be the return address of a frame that has not set the frame
 * pointer. If the frame is known to have saved it, @saved_fp is its value, and else 0.
 */
WALKER int word_may_return(walk_handle handle, uint64_t address, uint64_t saved_fp)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t word = 0;

	if (!env || unwind_state_of(env)->effort++ > MAX_WALK_EFFORT)
		return true;
	if (saved_fp && !unwind_read(env, address - 8, &word) && word != saved_fp)
		return false;
	if (unwind_read(env, address, &word))
		return true;
	word = arch_code_address(word);
	/* An adapter that rearranges the arguments leaves a copy of the last return address. */
	return word >= UNWIND_LOWEST_CODE && word != unwind_state_of(env)->pc + 1 &&
	       address_is_code(handle, word);
}

/* Whether no word from @start up to @fp can be a return address. */
WALKER int frame_is_clear(walk_handle handle, uint64_t start, uint64_t fp, uint64_t saved_fp)
{
	if (fp - start > 8UL * MAX_SEARCHED_WORDS)
		return false;
	for (uint64_t i = 0; i < MAX_SEARCHED_WORDS && start + 8 * i < fp; i++)
		if (word_may_return(handle, start + 8 * i, saved_fp))
			return false;
	return true;
}

WALKER int unwind_by_frame_pointer(walk_handle handle, uint64_t fp)
{
	struct unwind_env *env = unwind_env_of(handle);
	struct unwind_state *state;
	uint64_t return_address = 0;
	enum stop stop;

	if (!env || !fp)
		return STOP_NO_FRAME_POINTER;
	state = unwind_state_of(env);
	stop = unwind_read(env, fp + 8, &return_address);
	if (stop)
		return stop;
	if (unwind_return(state, return_address, fp + 16, 0))
		return STOP_NO_FRAME_POINTER;
	unwind_assign(state, ARCH_FP,
		      (struct unwind_value){ .content = fp, .known = 1, .saved = 1 });
	state->sp_inexact = ARCH_HAS_LINK_REGISTER;
	state->may_have_adapted = true;
	return STOP_NONE;
}

/*
 * Returns as the scan's path would. Unless @is_certain, the return address must lie in known code:
 * a callee may have popped its arguments, or never have returned.
 */
WALKER int unwind_by_path(walk_handle handle, int is_certain)
{
	struct unwind_env *env = unwind_env_of(handle);
	const struct code_scan *scan = code_scan_of(handle);
	struct unwind_state *state;
	uint64_t sp, fp_place, return_address = 0;
	bool restores_fp, is_exact;
	enum stop stop;

	if (!env || !scan)
		return STOP_CALLER_UNCERTAIN;
	state = unwind_state_of(env);
	sp = state->registers[ARCH_SP];
	fp_place = sp + scan->path.fp_restored_from;
	restores_fp = scan->path.fp_restored_from != NO_SLOT;
	is_exact = scan->path.sp_origin == SP_FROM_ITSELF && scan->path.sp >= 0;
	if (is_exact)
		sp += scan->path.sp;
	if (!ARCH_HAS_LINK_REGISTER) {
		stop = unwind_read(env, sp, &return_address);
		sp += 8;
	} else if (restores_fp) {
		stop = unwind_read(env, fp_place + 8, &return_address);
	} else {
		stop = unwind_register(env, state, ARCH_LR, &return_address);
	}
	if (stop)
		return stop;
	if ((!is_certain && !address_is_code(handle, arch_code_address(return_address))) ||
	    unwind_return(state, return_address, sp, REGISTER_BIT(ARCH_FP)))
		return STOP_CALLER_UNCERTAIN;
	if (restores_fp)
		unwind_assign(state, ARCH_FP,
			      (struct unwind_value){ .content = fp_place, .known = 1, .saved = 1 });
	state->sp_inexact = state->may_have_adapted = !is_exact;
	return STOP_NONE;
}

/* Returns to the register that the scan's path would push. The arguments are somewhere above. */
WALKER int unwind_by_pushed_register(walk_handle handle)
{
	struct unwind_env *env = unwind_env_of(handle);
	const struct code_scan *scan = code_scan_of(handle);
	struct unwind_state *state;
	uint64_t sp, return_address = 0;

	if (!env || !scan)
		return STOP_CALLER_UNCERTAIN;
	state = unwind_state_of(env);
	sp = state->registers[ARCH_SP];
	if ((scan->path.on_top == scan->path.popped ?
		     unwind_read(env, sp, &return_address) :
		     unwind_register(env, state, scan->path.on_top, &return_address)) ||
	    !address_is_code(handle, return_address) ||
	    unwind_return(state, return_address, sp, REGISTER_BIT(ARCH_FP)))
		return STOP_CALLER_UNCERTAIN;
	state->sp_inexact = state->may_have_adapted = true;
	return STOP_NONE;
}

/* Tries the frame of @words that a runtime gives all its compiled code; see bpf/abi/rule.h. */
WALKER int unwind_by_size(walk_handle handle, uint64_t words, uint32_t first_page, uint32_t count)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t sp, cfa, return_address = 0;

	if (!env || !words)
		return STOP_NO_RULE;
	sp = unwind_state_of(env)->registers[ARCH_SP];
	cfa = sp + 8 * words;
	if (words & FRAME_FROM_FP) {
		if (unwind_register(env, unwind_state_of(env), ARCH_FP, &cfa))
			return STOP_NO_RULE;
		cfa -= 8 * (words - FRAME_FROM_FP);
	}
	if (cfa - 8 - sp > 8UL * MAX_SEARCHED_WORDS || unwind_read(env, cfa - 8, &return_address) ||
	    (uint32_t)(return_address / CALLER_PAGE_SIZE - first_page) >= count)
		return STOP_NO_RULE;
	return unwind_return(unwind_state_of(env), return_address, cfa, REGISTER_BIT(ARCH_FP));
}

/* Whether the link register may hold a caller that the frame record at @fp does not. */
WALKER int link_may_return(walk_handle handle, uint64_t fp)
{
	struct unwind_env *env = unwind_env_of(handle);
	const struct code_scan *scan = code_scan_of(handle);
	uint64_t link = 0, recorded = 0;

	if (!env || !scan || scan->has_met_call)
		return false;
	if (unwind_register(env, unwind_state_of(env), ARCH_LR, &link) ||
	    unwind_read(env, fp + 8, &recorded))
		return true;
	link = arch_code_address(link);
	return link != arch_code_address(recorded) && address_is_code(handle, link);
}

/* The frame pointer if it may point into this frame or an ancestor's, or else 0. */
INLINE uint64_t plausible_fp(struct unwind_env *env, struct unwind_state *state)
{
	uint64_t fp = 0;

	if (unwind_register(env, state, ARCH_FP, &fp) || fp % 8 ||
	    fp - state->registers[ARCH_SP] > MAX_GUESSED_FRAME)
		return 0;
	return fp;
}

INLINE enum scan_result frame_scan(walk_handle handle, struct unwind_state *state, uint64_t fp)
{
	const struct code_scan *scan = code_scan_of(handle);
	uint32_t limit = state->effort > MAX_WALK_EFFORT ? 0 : MAX_SCAN_STEPS;
	enum scan_result result;

	if (!scan)
		return SCAN_UNKNOWN;
	result = code_scan_run(
		handle, arch_resume_address(state->pc, state->is_in_call, state->registers),
		state->is_in_call, fp ? (int32_t)(fp - state->registers[ARCH_SP]) : NO_SLOT, limit);
	state->effort += scan->steps;
	state->keeps_records |= result == SCAN_OWN_METHOD;
	return result;
}

/* The step from a frame that has made a call, and so has its return address on the stack. */
INLINE enum stop unwind_generated_caller(walk_handle handle, struct unwind_state *state,
					 const struct code_scan *scan, uint64_t fp)
{
	uint64_t sp = state->registers[ARCH_SP];
	enum scan_result result;
	bool is_own;

	if (fp && (state->keeps_records || frame_is_clear(handle, sp, fp, 0)))
		return unwind_by_frame_pointer(handle, fp);
	result = frame_scan(handle, state, fp);
	if (result != SCAN_RETURN) {
		is_own = result != SCAN_UNKNOWN;
	} else if (scan->path.fp_restored_from == NO_SLOT || !state->may_have_adapted) {
		return state->sp_inexact ? STOP_CALLER_UNCERTAIN : unwind_by_path(handle, false);
	} else {
		/*
		 * The stack pointer may be too low, so the return address is at its slot or above.
		 */
		is_own = fp && frame_is_clear(handle, sp + scan->path.fp_restored_from + 8, fp, fp);
	}
	return is_own ? unwind_by_frame_pointer(handle, fp) : STOP_CALLER_UNCERTAIN;
}

/* The step from a frame that was interrupted. */
INLINE enum stop unwind_generated_leaf(walk_handle handle, struct unwind_state *state,
				       const struct code_scan *scan, uint64_t fp,
				       enum scan_result result)
{
	/* Code that calls, loops or runs on, and shows no way out, is a method and no stub. */
	bool is_in_method = scan->has_met_call || scan->has_looped || scan->steps == MAX_SCAN_STEPS;

	switch (result) {
	case SCAN_UNKNOWN:
		if (!(state->keeps_records && is_in_method) &&
		    (!fp || (ARCH_HAS_LINK_REGISTER && link_may_return(handle, fp)) ||
		     !frame_is_clear(handle, state->registers[ARCH_SP], fp, 0)))
			return STOP_CALLER_UNCERTAIN;
		__attribute__((fallthrough));
	case SCAN_OWN_FRAME:
	case SCAN_OWN_METHOD:
		return unwind_by_frame_pointer(handle, fp);
	case SCAN_RETURN:
	case SCAN_TAIL_CALL:
		return unwind_by_path(handle, result == SCAN_RETURN && !scan->path.has_called);
	case SCAN_RETURN_PUSHED:
		return unwind_by_pushed_register(handle);
	default:
		return STOP_CALLER_UNCERTAIN;
	}
}

/* Does for a RULE_FRAME_POINTER what unwind_step() does for the others. */
INLINE enum stop unwind_generated(walk_handle handle, struct unwind_env *env,
				  const struct unwind_rule *rule)
{
	struct unwind_state *state = unwind_state_of(env);
	const struct code_scan *scan = code_scan_of(handle);
	uint64_t fp = plausible_fp(env, state);
	enum scan_result result = SCAN_UNKNOWN;
	enum stop stop;

	if (!scan)
		return STOP_CALLER_UNCERTAIN;
	if (!state->is_in_call)
		result = frame_scan(handle, state, fp);
	/* On its way in or out, a frame does not have its usual size. */
	if (!ARCH_HAS_LINK_REGISTER && result != SCAN_RETURN && rule->index < FRAME_FROM_FP &&
	    !unwind_by_size(handle, rule->index, rule->offset, rule->addend))
		return STOP_NONE;
	stop = state->is_in_call ? unwind_generated_caller(handle, state, scan, fp) :
				   unwind_generated_leaf(handle, state, scan, fp, result);
	/* Other generated code may have left the frame pointer alone too, so this comes last. */
	if (!ARCH_HAS_LINK_REGISTER && stop == STOP_CALLER_UNCERTAIN &&
	    rule->index > FRAME_FROM_FP &&
	    !unwind_by_size(handle, rule->index, rule->offset, rule->addend))
		return STOP_NONE;
	return stop == STOP_CALLER_UNCERTAIN && !fp ? STOP_NO_FRAME_POINTER : stop;
}

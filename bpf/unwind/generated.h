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

/* A stub that enters compiled code begins a page, and has made its call within this many bytes. */
#define STUB_CALL_END 64

/* The largest frame under such a stub. */
#define MAX_FRAME_UNDER_STUB 256

/*
 * Code in a borrowed frame moves the stack pointer only in stubs: by a few words in those that it
 * calls, and by this much where it saves all registers.
 */
#define MAX_BORROWED_PUSH 32
#define BORROWED_SAVE_AREA 256

/* An interpreter's callers are in its own file, and no farther from it than this. */
#define MAX_LENDER_DISTANCE (16UL << 20)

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

/* Notes the frame of a call from which @path has returned to @return_address. */
INLINE void shared_frame_note(struct shared_frame *frame, const struct code_path *path,
			      uint64_t return_address)
{
	if (frame->return_address &&
	    (frame->return_slot != path->sp || frame->fp_slot != path->fp_restored_from))
		frame->return_slot = FRAME_SIZES_VARY;
	else
		*frame = (struct shared_frame){ .return_address = return_address,
						.return_slot = path->sp,
						.fp_slot = path->fp_restored_from };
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
	if (!is_certain && !address_is_code(handle, arch_code_address(return_address)))
		return STOP_CALLER_UNCERTAIN;
	if (!ARCH_HAS_LINK_REGISTER && state->is_in_call)
		shared_frame_note(&state->shared_frame, &scan->path, return_address);
	if (unwind_return(state, return_address, sp, REGISTER_BIT(ARCH_FP)))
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

/*
 * An emulator's blocks jump to each other within one frame, which a prologue has made. If all
 * frames have had one size, a frame that has the same return address in the same slot is another of
 * them.
 */
WALKER int unwind_by_shared_frame(walk_handle handle)
{
	struct unwind_env *env = unwind_env_of(handle);
	const struct shared_frame *frame;
	struct unwind_state *state;
	uint64_t sp, return_address = 0;

	if (!env)
		return STOP_NO_RULE;
	state = unwind_state_of(env);
	frame = &state->shared_frame;
	sp = state->registers[ARCH_SP];
	if (!frame->return_address || frame->return_slot == FRAME_SIZES_VARY ||
	    unwind_read(env, sp + frame->return_slot, &return_address) ||
	    return_address != frame->return_address ||
	    unwind_return(state, return_address, sp + frame->return_slot + 8,
			  REGISTER_BIT(ARCH_FP)))
		return STOP_NO_RULE;
	if (frame->fp_slot != NO_SLOT)
		unwind_assign(state, ARCH_FP,
			      (struct unwind_value){
				      .content = sp + frame->fp_slot, .known = 1, .saved = 1 });
	return STOP_NONE;
}

INLINE bool address_is_in_pages(uint64_t address, uint32_t first_page, uint32_t count)
{
	return (uint32_t)(address / CALLER_PAGE_SIZE - first_page) < count;
}

/* Whether @address may return into a stub, which by the word at @slot returns into those pages. */
WALKER int stub_frame_fits(walk_handle handle, uint64_t address, uint64_t slot, uint32_t first_page,
			   uint32_t count)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t caller = 0;

	/* Small numbers are common on a stack, and mmap gives no such addresses. */
	return env && address > UINT32_MAX && address % CALLER_PAGE_SIZE < STUB_CALL_END &&
	       !address_is_in_pages(address, first_page, count) &&
	       !unwind_read(env, slot, &caller) && address_is_in_pages(caller, first_page, count);
}

/*
 * Returns how far above @place an aligned call has left a return address into a stub; or -1 if
 * other code's comes first. The stub need not be known as code: its mapping may have had no sample
 * yet.
 */
WALKER int stub_return_search(walk_handle handle, uint64_t place, uint64_t size,
			      uint32_t first_page, uint32_t count)
{
	struct unwind_env *env = unwind_env_of(handle);

	for (int offset = 0; env && offset < MAX_FRAME_UNDER_STUB;
	     offset += UNWIND_CALL_ALIGNMENT) {
		uint64_t address = 0;

		unwind_read(env, place + offset, &address);
		if (stub_frame_fits(handle, address, place + offset + size, first_page, count))
			return offset;
		if (word_may_return(handle, place + offset, 0))
			break;
	}
	return -1;
}

/* For FRAME_UNDER_STUB: where a stub, or a frame under one, has its return address; or 0. */
INLINE uint64_t stub_return_find(walk_handle handle, const struct unwind_state *state,
				 const struct unwind_rule *rule)
{
	uint64_t sp = state->registers[ARCH_SP], size = 8UL * (rule->index - FRAME_UNDER_STUB);
	int offset;

	if (state->sp_inexact)
		return 0;
	offset = stub_return_search(handle, sp | 8, size, rule->offset, rule->addend);
	if (offset >= 0)
		return (sp | 8) + offset;
	if (state->is_in_call &&
	    stub_frame_fits(handle, state->pc + 1, sp + size - 8, rule->offset, rule->addend))
		return sp + size - 8;
	return 0;
}

/* Whether @fp lies above @sp, and below an address of code. */
WALKER int frame_record_is_at(walk_handle handle, uint64_t fp, uint64_t sp)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t word = 0;

	return env && fp - sp <= MAX_GUESSED_FRAME && !unwind_read(env, fp + 8, &word) &&
	       address_is_code(handle, word);
}

/*
 * Returns to the address at @place. The caller's frame pointer is still in its register, or was the
 * first to be pushed. It counts as lost unless just one of the two values leads to a frame record.
 */
WALKER int unwind_by_place(walk_handle handle, uint64_t place)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t return_address = 0, kept = 0, pushed = 0;
	struct unwind_state *state;

	if (!env || unwind_read(env, place, &return_address))
		return STOP_NO_RULE;
	state = unwind_state_of(env);
	unwind_register(env, state, ARCH_FP, &kept);
	if (place > state->registers[ARCH_SP])
		unwind_read(env, place - 8, &pushed);
	if (!frame_record_is_at(handle, kept, place))
		kept = 0;
	if (pushed == kept || !frame_record_is_at(handle, pushed, place))
		pushed = 0;
	if (unwind_return(state, return_address, place + 8, 0))
		return STOP_NO_RULE;
	unwind_assign(state, ARCH_FP,
		      (struct unwind_value){ .content = kept | pushed, .known = !kept != !pushed });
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
	    !address_is_in_pages(return_address, first_page, count))
		return STOP_NO_RULE;
	return unwind_return(unwind_state_of(env), return_address, cfa, REGISTER_BIT(ARCH_FP));
}

/* Whether a frame that ends at @end returns to code of the interpreter that has the @jump. */
WALKER int lender_frame_fits(walk_handle handle, uint64_t end, uint64_t jump)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t word = 0;

	if (!env || end % UNWIND_CALL_ALIGNMENT || unwind_read(env, end - 8, &word))
		return false;
	word = arch_code_address(word);
	return word + MAX_LENDER_DISTANCE - jump < 2 * MAX_LENDER_DISTANCE &&
	       address_is_code(handle, word);
}

/*
 * For FRAME_BORROWED. Moves to the interpreter's jump as to a caller, so that the interpreter's own
 * rule takes the next step. Returns whether its frame is there.
 */
WALKER int unwind_to_lender(walk_handle handle, uint64_t index, uint64_t jump)
{
	struct unwind_env *env = unwind_env_of(handle);
	uint64_t size = BORROWED_UNIT * (index & BORROWED_SIZE_MASK), sp, base, fp = 0;
	struct unwind_state *state;

	if (!env)
		return false;
	state = unwind_state_of(env);
	sp = base = state->registers[ARCH_SP];
	if (index & BORROWED_HAS_FP) {
		/* A stub's own frame record is nearer than the interpreter's can be. */
		unwind_register(env, state, ARCH_FP, &fp);
		base = fp + 16 - size;
		if (base - sp > 8UL * MAX_SEARCHED_WORDS)
			return false;
	} else {
		for (uint64_t pushed = 0; !lender_frame_fits(handle, base + size, jump);
		     pushed += 8) {
			if (pushed == MAX_BORROWED_PUSH) {
				base = sp + BORROWED_SAVE_AREA;
				break;
			}
			base += 8;
		}
	}
	if (!lender_frame_fits(handle, base + size, jump) ||
	    unwind_return(state, jump + 1, base, REGISTER_BIT(ARCH_FP)))
		return false;
	state->is_in_call = false;
	return true;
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

/* Other generated code may seem to have a known layout, so this is for when the code shows none. */
INLINE enum stop unwind_by_layout(walk_handle handle, const struct unwind_state *state,
				  const struct unwind_rule *rule, uint64_t stub_return)
{
	if (stub_return)
		return unwind_by_place(handle, stub_return);
	if (rule->index & FRAME_FROM_FP)
		return unwind_by_size(handle, rule->index, rule->offset, rule->addend);
	return state->sp_inexact ? STOP_NO_RULE : unwind_by_shared_frame(handle);
}

/* Does for a RULE_FRAME_POINTER what unwind_step() does for the others. */
INLINE enum stop unwind_generated(walk_handle handle, struct unwind_env *env,
				  const struct unwind_rule *rule)
{
	struct unwind_state *state = unwind_state_of(env);
	const struct code_scan *scan = code_scan_of(handle);
	uint64_t fp = plausible_fp(env, state), stub_return = 0;
	enum scan_result result = SCAN_UNKNOWN;
	enum stop stop;

	if (!scan)
		return STOP_CALLER_UNCERTAIN;
	if (frame_is_borrowed(rule->index)) {
		if (unwind_to_lender(handle, rule->index, rule_lender(rule)))
			return STOP_NONE;
		/* The code scan cannot tell a jump back to the interpreter from a tail call. */
		return fp && frame_is_clear(handle, state->registers[ARCH_SP], fp, 0) ?
			       unwind_by_frame_pointer(handle, fp) :
			       STOP_CALLER_UNCERTAIN;
	}
	if (!ARCH_HAS_LINK_REGISTER && rule->index & FRAME_UNDER_STUB) {
		stub_return = stub_return_find(handle, state, rule);
		/* Code under a stub has no frame record, though the register may point at a local.
		 */
		if (stub_return || !frame_record_is_at(handle, fp, state->registers[ARCH_SP]))
			fp = 0;
	}
	if (!state->is_in_call)
		result = frame_scan(handle, state, fp);
	/* On its way in or out, a frame does not have its usual size. */
	if (!ARCH_HAS_LINK_REGISTER && result != SCAN_RETURN && rule->index < FRAME_UNDER_STUB &&
	    !unwind_by_size(handle, rule->index, rule->offset, rule->addend))
		return STOP_NONE;
	stop = state->is_in_call ? unwind_generated_caller(handle, state, scan, fp) :
				   unwind_generated_leaf(handle, state, scan, fp, result);
	if (!ARCH_HAS_LINK_REGISTER &&
	    (stop == STOP_CALLER_UNCERTAIN || (stop == STOP_NO_FRAME_POINTER && !fp)) &&
	    !unwind_by_layout(handle, state, rule, stub_return))
		return STOP_NONE;
	return stop == STOP_CALLER_UNCERTAIN && !fp ? STOP_NO_FRAME_POINTER : stop;
}

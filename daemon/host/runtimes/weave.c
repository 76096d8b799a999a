#include "daemon/host/runtimes/weave.h"

#include "bpf/abi/abi.h"

/*
 * An interpreter's call that is just beginning or ending, and so has no interpreted frames, has at
 * most this many native callees.
 */
#define IDLE_CALL_DEPTH 8

/*
 * No native frame of an interpreter's call, or of the function that starts a fiber, is this large.
 */
#define MAX_CALL_FRAME_SIZE 2048
#define MAX_ENTRY_FRAME_SIZE 512

#define MAX_FRAME_SIZE (8U << 20)

/* A return address this close after the start of a method's C function is taken to be in it. */
#define MAX_FUNCTION_SIZE 2048
#define MAX_FUNCTION_DISTANCE 64 /* in frames */

/* Compiled code calls helpers that are at most this deep without noting its position. */
#define SMALL_HELPER_DEPTH 2

#define NOWHERE SIZE_MAX

struct merger {
	struct merge_input in;
	struct woven_stack *out;
	size_t native;	    /* the next that is not woven in */
	size_t interpreted; /* likewise */
	size_t skipped;	    /* interpreted frames before those of the input */
	size_t idle_calls;  /* that are yet to be passed over */
	bool counts_compiled;
	bool has_spare_runs; /* which call executes which of them is unknown */
};

/* Nothing marks the end of a fiber's native stack, but the runtime knows where that begins. */
static void fiber_end(struct merge_input *in)
{
	size_t depth = MIN(in->depth, in->stack_pointer_count);
	uint32_t start = in->end.stack_start;

	for (size_t i = 0; i < depth && in->stop != STOP_WHOLE && in->end.stack_start; i++) {
		uint32_t distance = start - in->stack_pointers[i];
		bool is_last =
			i + 1 == in->depth || (i + 1 < depth && in->stack_pointers[i + 1] == start);

		if (is_last && distance && distance <= MAX_ENTRY_FRAME_SIZE &&
		    in->roles[i] == ROLE_OWN) {
			in->depth = i + 1;
			in->stop = STOP_WHOLE;
		}
	}
}

static bool has_address(const struct interpreted_frame *frame)
{
	return frame->anchor > ANCHOR_IS_ROOT;
}

static bool is_foreign(uint8_t role)
{
	return role < ROLE_OWN;
}

static bool is_replaced(uint8_t role)
{
	return role >= ROLE_COMPILED;
}

static bool is_compiled_in_call(const struct merge_input *in, size_t index)
{
	return in->roles[index] == ROLE_COMPILED && index + 1 < in->depth &&
	       in->roles[index + 1] == ROLE_CALL;
}

/* Compiled code without a frame pointer may hide the call that it is in. */
static bool is_site(const struct merger *merger, size_t index)
{
	const uint8_t *role = merger->in.roles + index;

	return *role == ROLE_CALL || (*role == ROLE_COMPILED && merger->counts_compiled &&
				      (index + 1 == merger->in.depth || !is_replaced(role[1])));
}

/* The end of the run that begins at @start. */
static size_t run_end(const struct merge_input *in, size_t start)
{
	while (start < in->end.depth && !in->frames[start++].ends_run)
		;
	return start;
}

static size_t site_next(const struct merger *merger, size_t start)
{
	while (start < merger->in.depth && !is_site(merger, start))
		start++;
	return start;
}

static size_t sites_count(const struct merger *merger)
{
	size_t count = 0;

	for (size_t i = 0; i < merger->in.depth; i++)
		count += is_site(merger, i);
	return count;
}

/*
 * Whether a chain of frames can begin at the @number-th call from the leaf: it is the outermost, or
 * a library such as greenlet has made it.
 */
static bool chain_may_begin(const struct merge_input *in, size_t number)
{
	size_t calls = 0;

	for (size_t i = 0; i < in->depth && calls <= number; i++) {
		calls += in->roles[i] == ROLE_CALL;
		if (calls == number && is_foreign(in->roles[i]))
			return true;
	}
	return calls == number;
}

/*
 * Whether the only run is one PHP frame whose call is beginning or ending. In a fiber, the frames
 * of the resumer follow that frame.
 */
static bool first_call_is_idle(const struct merge_input *in, size_t runs)
{
	return runs == 1 && in->frames[0].ends_run && in->frames[0].anchor == ANCHOR_IF_INTERPRETED;
}

/*
 * Where runs have no addresses, they are matched to calls in order. The two stacks change at
 * slightly different moments, so at the leaf either may have one more. Any other difference ends in
 * a marker.
 */
static void counts_align(struct merger *merger)
{
	const struct merge_input *in = &merger->in;
	size_t runs = 0, calls = 0, first_run = run_end(in, 0);
	bool has_compiled = false, has_replaced = false;

	for (size_t i = 0; i < in->end.depth; i++) {
		if (in->frames[i].ends_run && has_address(in->frames + i) &&
		    in->stack_pointer_count)
			return;
		runs += in->frames[i].ends_run;
	}
	for (size_t i = merger->native; i < in->depth; i++) {
		calls += in->roles[i] == ROLE_CALL;
		has_compiled |= in->roles[i] == ROLE_COMPILED && !is_compiled_in_call(in, i);
		has_replaced |= is_replaced(in->roles[i]);
	}
	merger->counts_compiled = has_compiled && calls < runs;
	if (in->end.stop != STOP_WHOLE || !runs)
		return;
	if (calls > runs && site_next(merger, 0) <= IDLE_CALL_DEPTH && !chain_may_begin(in, runs) &&
	    chain_may_begin(in, runs + 1))
		merger->idle_calls = 1;
	if (in->stop != STOP_WHOLE)
		return;
	if (!has_replaced && !first_call_is_idle(in, runs)) {
		/* This thread executes no bytecode. It may have made the state for another. */
		merger->interpreted = in->end.depth;
	} else if (runs == calls + 1 && first_run == 1 &&
		   (!has_compiled || !in->frames[0].position)) {
		merger->interpreted = 1;
		merger->counts_compiled = false;
	} else {
		merger->has_spare_runs = runs > sites_count(merger);
	}
}

/* The native frame that holds the address. */
static size_t frame_by_anchor(const struct merger *merger, uint32_t anchor)
{
	size_t depth = MIN(merger->in.depth, merger->in.stack_pointer_count);
	const uint32_t *pointers = merger->in.stack_pointers;

	for (size_t i = merger->native; i < depth; i++) {
		uint32_t size = i + 1 < depth			 ? pointers[i + 1] - pointers[i] :
				merger->in.roles[i] == ROLE_CALL ? MAX_CALL_FRAME_SIZE :
								   0;

		/* After a move between stacks, the difference is no frame's size. */
		if (anchor - pointers[i] < size && size <= MAX_FRAME_SIZE)
			return i;
	}
	return NOWHERE;
}

static size_t site_by_order(struct merger *merger)
{
	for (size_t i = merger->native; i < merger->in.depth; i++) {
		if (!is_site(merger, i))
			continue;
		if (!merger->idle_calls)
			return i;
		merger->idle_calls--;
	}
	return NOWHERE;
}

/* A call that is beginning or ending stands for its own compiled code, which has no name. */
static void natives_add(struct merger *merger, size_t end)
{
	for (; merger->native < end; merger->native++)
		if (!is_compiled_in_call(&merger->in, merger->native))
			vector_push(merger->out, (struct woven_frame){ .index = merger->native });
}

/* A walker puts a frame without a function where it knows that frames are missing. */
static bool is_gap(const struct interpreted_frame *frame)
{
	return frame->key == KEY_NONE && !frame->ends_run;
}

static void interpreted_add(struct merger *merger, size_t end, bool is_stale)
{
	for (; merger->interpreted < end; is_stale = false) {
		bool is_missing = is_gap(merger->in.frames + merger->interpreted);

		merger->out->has_gap |= is_missing;
		vector_push(merger->out,
			    (struct woven_frame){ .index = merger->skipped + merger->interpreted++,
						  .is_interpreted = true,
						  .is_gap = is_missing,
						  .is_position_stale = is_stale });
	}
}

static bool is_function(const struct merge_input *in, size_t index)
{
	return has_address(in->frames + index) && !in->frames[index].ends_run;
}

/* The frame before @site that is closest after the start of a function. */
static size_t function_find(const struct merger *merger, size_t site, uint32_t start)
{
	uint32_t least = MAX_FUNCTION_SIZE;
	size_t found = NOWHERE;

	for (size_t i = merger->native; i < MIN(site, merger->native + MAX_FUNCTION_DISTANCE);
	     i++) {
		if ((uint32_t)merger->in.addresses[i] - start >= least)
			continue;
		least = (uint32_t)merger->in.addresses[i] - start;
		found = i;
	}
	return found;
}

/* A method in C that was called from C, and not by bytecode, goes where its function is. */
static void functions_add(struct merger *merger, size_t site, size_t end)
{
	const struct merge_input *in = &merger->in;
	size_t i = merger->interpreted;

	for (i += i < end && in->frames[i].key < FIRST_FUNCTION_KEY;
	     i < end && is_function(in, i) && (i + 1 == end || is_function(in, i + 1)); i++) {
		size_t found = function_find(merger, site, in->frames[i].anchor);

		if (found == NOWHERE)
			continue;
		natives_add(merger, found + 1);
		interpreted_add(merger, i + 1, false);
	}
}

/*
 * Returns whether the innermost position is stale, as the compiled code at native frame @first has
 * left it. A function that is known only from that position is passed over.
 */
static bool stale_leaf_skip(struct merger *merger, size_t first, size_t end)
{
	const struct merge_input *in = &merger->in;

	if (merger->interpreted || !end || first >= in->depth || in->roles[first] != ROLE_COMPILED)
		return false;
	if (in->frames[0].anchor != ANCHOR_IF_INTERPRETED)
		return first <= SMALL_HELPER_DEPTH;
	merger->interpreted = end > 1 && in->frames[1].anchor == ANCHOR_IF_INTERPRETED;
	return true;
}

/* Adds the native frames before @site, less the loops next to it, and then interpreted ones. */
static void run_add(struct merger *merger, size_t site, size_t end)
{
	const uint8_t *roles = merger->in.roles;
	size_t first = site;

	functions_add(merger, site, end);
	while (first > merger->native && is_replaced(roles[first - 1]) &&
	       roles[first - 1] != ROLE_CALL)
		first--;
	natives_add(merger, first);
	interpreted_add(merger, end, stale_leaf_skip(merger, first, end));
	merger->native = site + (site < merger->in.depth && is_replaced(roles[site]));
}

/* Where frames go that no call executes: C functions with which a thread or a fiber began. */
static size_t site_of_entry(const struct merger *merger)
{
	size_t site = merger->in.depth;

	while (site > merger->native && is_foreign(merger->in.roles[site - 1]))
		site--;
	return site - (site > merger->native);
}

static bool is_anchored(const struct merger *merger, const struct interpreted_frame *last)
{
	return last->ends_run && has_address(last) && merger->in.stack_pointer_count;
}

static size_t site_find(struct merger *merger, const struct interpreted_frame *last)
{
	size_t site;

	if (is_anchored(merger, last)) {
		site = frame_by_anchor(merger, last->anchor);
		return site == NOWHERE || is_foreign(merger->in.roles[site]) ? NOWHERE : site;
	}
	if (merger->has_spare_runs)
		return NOWHERE;
	if (last->ends_run || merger->in.end.stop != STOP_WHOLE)
		return site_by_order(merger);
	return merger->in.stop == STOP_WHOLE ? site_of_entry(merger) : NOWHERE;
}

/* For a run without a site: the end of the native frames that it is known to have called. */
static size_t callees_end(const struct merger *merger, const struct interpreted_frame *last)
{
	size_t holder = is_anchored(merger, last) ? frame_by_anchor(merger, last->anchor) : NOWHERE;
	size_t site = site_next(merger, merger->native);

	/* A frame pointer has led from generated code past the call. */
	if (holder != NOWHERE)
		return holder + 1;
	if (site < merger->in.depth)
		return merger->has_spare_runs ? site : merger->native;
	return merger->in.stop == STOP_WHOLE ? merger->native : merger->in.depth;
}

/* Adds all remaining interpreted frames. No native frame can be placed among or beyond them. */
static void unplaced_add(struct merger *merger, const struct interpreted_frame *last)
{
	const struct merge_input *in = &merger->in;

	run_add(merger, callees_end(merger, last), in->end.depth);
	merger->native = in->depth;
	if (in->stop == STOP_WHOLE)
		merger->out->stop = STOP_INTERPRETER;
}

/* The innermost call has no run for the few instructions in which it begins or ends. */
static bool lacks_run(const struct merger *merger, size_t index)
{
	if (merger->in.roles[index] == ROLE_UNWALKED)
		return true;
	return is_site(merger, index) &&
	       (!merger->in.end.depth || index > IDLE_CALL_DEPTH || index != site_next(merger, 0));
}

/* One marker stands before the outermost call that no run has replaced. */
static void gap_mark(const struct merger *merger)
{
	struct woven_stack *stack = merger->out;
	size_t place = stack->count;

	while (place && (stack->items[place - 1].is_interpreted ||
			 !lacks_run(merger, stack->items[place - 1].index)))
		place--;
	if (!place)
		return;
	stack->has_gap = true;
	vector_push(stack, (struct woven_frame){});
	memmove(stack->items + place + 1, stack->items + place,
		(stack->count - 1 - place) * sizeof(*stack->items));
	stack->items[place] = (struct woven_frame){ .is_interpreted = true, .is_gap = true };
}

/* Takes the frame that names a generated leaf off the input, and puts it in that leaf's place. */
static void generated_leaf_name(struct merger *merger)
{
	struct merge_input *in = &merger->in;

	if (!in->end.depth || in->frames[0].anchor != ANCHOR_IF_GENERATED)
		return;
	in->frames++;
	in->end.depth--;
	merger->skipped = 1;
	while (merger->native < in->depth && in->roles[merger->native] == ROLE_COMPILED)
		merger->native++;
	if (merger->native && is_compiled_in_call(in, merger->native - 1))
		merger->native = 0;
	if (merger->native)
		vector_push(merger->out, (struct woven_frame){ .is_interpreted = true });
}

void reentries_fold(uint8_t *roles, size_t depth)
{
	for (size_t i = 0; i + 2 < depth; i++) {
		size_t outer = i + 2;

		if (roles[i] != ROLE_CALL || roles[i + 1] != ROLE_REENTRY)
			continue;
		/* The function of an instruction may lie between, unless it has made a tail call.
		 */
		outer += roles[outer] == ROLE_OWN;
		if (outer < depth && roles[outer] == ROLE_CALL)
			memset(roles + i, ROLE_LOOP, outer - i);
	}
}

void weave(const struct merge_input *merge_input, struct woven_stack *stack)
{
	struct merger merger = { .in = *merge_input, .out = stack };
	const struct merge_input *in = &merger.in;

	fiber_end(&merger.in);
	vector_reserve(stack, in->depth + in->end.depth);
	stack->count = 0;
	stack->has_gap = false;
	stack->stop = in->stop;
	generated_leaf_name(&merger);
	counts_align(&merger);
	while (merger.interpreted < in->end.depth) {
		size_t end = run_end(in, merger.interpreted);
		size_t site = site_find(&merger, &in->frames[end - 1]);

		if (site != NOWHERE)
			run_add(&merger, site, end);
		else
			unplaced_add(&merger, &in->frames[end - 1]);
	}

	/* Native frames beyond a broken walk would seem to have called its last frame. */
	if (in->end.stop == STOP_WHOLE)
		natives_add(&merger, in->depth);
	else if (!in->end.depth)
		natives_add(&merger, MIN(site_by_order(&merger), in->depth));
	if (in->end.stop != STOP_WHOLE)
		stack->stop = in->end.stop;
	gap_mark(&merger);
	if (stack->count > MAX_USER_FRAMES) {
		stack->count = MAX_USER_FRAMES;
		stack->stop = STOP_TOO_DEEP;
	}
}

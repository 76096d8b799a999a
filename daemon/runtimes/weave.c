#include "daemon/runtimes/weave.h"

#include "bpf/abi.h"

/* A call that has no run yet, or none any more, has at most this many frames above it. */
#define IDLE_CALL_DEPTH 8

/* The frames of an interpreter's call, and of the function that starts a fiber, are smaller. */
#define MAX_CALL_FRAME_SIZE 2048
#define MAX_ENTRY_FRAME_SIZE 512

/* How far into a C function of a method its calls are looked for. */
#define MAX_FUNCTION_SIZE 2048
#define MAX_FUNCTION_DISTANCE 64 /* in frames */

#define NOWHERE SIZE_MAX

struct loom {
	struct strands in;
	struct woven_stack *out;
	size_t native;	    /* the next that is not woven in */
	size_t interpreted; /* likewise */
	size_t idle_calls;  /* that are yet to be passed over */
	bool counts_compiled;
};

/* Nothing marks the end of a fiber's native stack, but the runtime knows where that begins. */
static void fiber_end(struct strands *in)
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

static bool is_replaced(uint8_t role)
{
	return role >= ROLE_COMPILED;
}

/* Compiled code without a frame pointer may hide the call that it is in. */
static bool is_site(const struct loom *loom, size_t index)
{
	const uint8_t *role = loom->in.roles + index;

	return *role == ROLE_CALL || (*role == ROLE_COMPILED && loom->counts_compiled &&
				      (index + 1 == loom->in.depth || !is_replaced(role[1])));
}

/* The end of the run that begins at @start. */
static size_t run_end(const struct strands *in, size_t start)
{
	while (start < in->end.depth && !in->frames[start++].ends_run)
		;
	return start;
}

/* A library such as greenlet, called by the outermost call, may have begun a new chain of frames.
 */
static bool may_be_nested(const struct strands *in)
{
	size_t calls = 0;
	bool has_foreign = false;

	for (size_t i = in->depth; i-- > 0 && calls < 2;) {
		calls += in->roles[i] == ROLE_CALL;
		has_foreign |= calls == 1 && in->roles[i] == ROLE_FOREIGN;
	}
	return has_foreign;
}

/*
 * Where runs have no addresses, they are matched to calls in order. The two stacks change at
 * slightly different moments, so at the leaf either may have one more.
 */
static void counts_align(struct loom *loom)
{
	const struct strands *in = &loom->in;
	size_t runs = 0, calls = 0, first_call = NOWHERE, first_run = run_end(in, 0);
	bool has_compiled = false;

	for (size_t i = 0; i < in->end.depth; i++) {
		if (in->frames[i].ends_run && in->frames[i].anchor)
			return;
		runs += in->frames[i].ends_run;
	}
	for (size_t i = in->depth; i-- > 0;) {
		calls += in->roles[i] == ROLE_CALL;
		first_call = in->roles[i] == ROLE_CALL ? i : first_call;
		has_compiled |= in->roles[i] == ROLE_COMPILED;
	}
	loom->counts_compiled = has_compiled && calls < runs;
	if (in->end.stop != STOP_WHOLE)
		return;
	if (calls == runs + 1 && first_call <= IDLE_CALL_DEPTH && !may_be_nested(in))
		loom->idle_calls = 1;
	if (runs == calls + 1 && in->stop == STOP_WHOLE && first_run == 1 &&
	    (!has_compiled || !in->frames[0].position)) {
		loom->interpreted = 1;
		loom->counts_compiled = false;
	}
}

/* The native frame that holds the address. */
static size_t site_by_anchor(const struct loom *loom, uint32_t anchor)
{
	size_t depth = MIN(loom->in.depth, loom->in.stack_pointer_count);
	const uint32_t *pointers = loom->in.stack_pointers;

	for (size_t i = loom->native; i < depth; i++) {
		uint32_t size = i + 1 < depth		       ? pointers[i + 1] - pointers[i] :
				loom->in.roles[i] == ROLE_CALL ? MAX_CALL_FRAME_SIZE :
								 0;

		if (anchor - pointers[i] < size && loom->in.roles[i] != ROLE_FOREIGN)
			return i;
	}
	return NOWHERE;
}

static size_t site_by_order(struct loom *loom)
{
	for (size_t i = loom->native; i < loom->in.depth; i++) {
		if (!is_site(loom, i))
			continue;
		if (!loom->idle_calls)
			return i;
		loom->idle_calls--;
	}
	return NOWHERE;
}

static void natives_add(struct loom *loom, size_t end)
{
	while (loom->native < end)
		vector_push(loom->out, (struct woven_frame){ .index = loom->native++ });
}

static void interpreted_add(struct loom *loom, size_t end, bool is_stale)
{
	for (; loom->interpreted < end; is_stale = false)
		vector_push(loom->out, (struct woven_frame){ .index = loom->interpreted++,
							     .is_interpreted = true,
							     .is_position_stale = is_stale });
}

static bool is_function(const struct strands *in, size_t index)
{
	return in->frames[index].anchor && !in->frames[index].ends_run;
}

/* The frame before @site that is closest after the start of a function. */
static size_t function_find(const struct loom *loom, size_t site, uint32_t start)
{
	uint32_t least = MAX_FUNCTION_SIZE;
	size_t found = NOWHERE;

	for (size_t i = loom->native; i < MIN(site, loom->native + MAX_FUNCTION_DISTANCE); i++) {
		if ((uint32_t)loom->in.addresses[i] - start >= least)
			continue;
		least = (uint32_t)loom->in.addresses[i] - start;
		found = i;
	}
	return found;
}

/* A method in C that was called from C, and not by bytecode, goes where its function is. */
static void functions_add(struct loom *loom, size_t site, size_t end)
{
	const struct strands *in = &loom->in;
	size_t i = loom->interpreted;

	for (i += i < end && in->frames[i].key < FIRST_FUNCTION_KEY;
	     i < end && is_function(in, i) && (i + 1 == end || is_function(in, i + 1)); i++) {
		size_t found = function_find(loom, site, in->frames[i].anchor);

		if (found == NOWHERE)
			continue;
		natives_add(loom, found + 1);
		interpreted_add(loom, i + 1, false);
	}
}

/* Adds the native frames before @site, less the loops next to it, and then interpreted ones. */
static void run_add(struct loom *loom, size_t site, size_t end)
{
	const uint8_t *roles = loom->in.roles;
	size_t first = site;

	functions_add(loom, site, end);
	while (first > loom->native && is_replaced(roles[first - 1]) &&
	       roles[first - 1] != ROLE_CALL)
		first--;
	natives_add(loom, first);
	/* Compiled code notes its position only before it calls. */
	interpreted_add(loom, end, !first && loom->in.depth && roles[0] == ROLE_COMPILED);
	loom->native = site + (site < loom->in.depth && is_replaced(roles[site]));
}

/* Where frames go that no call executes: C functions with which a thread or a fiber began. */
static size_t site_of_entry(const struct loom *loom)
{
	size_t site = loom->in.depth;

	while (site > loom->native && loom->in.roles[site - 1] == ROLE_FOREIGN)
		site--;
	return site - (site > loom->native);
}

static size_t site_find(struct loom *loom, const struct interpreted_frame *last)
{
	if (last->ends_run && last->anchor && loom->in.stack_pointer_count)
		return site_by_anchor(loom, last->anchor);
	if (last->ends_run || loom->in.end.stop != STOP_WHOLE)
		return site_by_order(loom);
	return loom->in.stop == STOP_WHOLE ? site_of_entry(loom) : NOWHERE;
}

void weave(const struct strands *strands, struct woven_stack *stack)
{
	struct loom loom = { .in = *strands, .out = stack };
	const struct strands *in = &loom.in;

	fiber_end(&loom.in);
	counts_align(&loom);
	stack->count = 0;
	stack->stop = in->stop;
	while (loom.interpreted < in->end.depth) {
		size_t end = run_end(in, loom.interpreted);
		size_t site = site_find(&loom, &in->frames[end - 1]);

		if (site != NOWHERE) {
			run_add(&loom, site, end);
			continue;
		}
		/* Their calls are in the part of the native stack that is missing, or on another.
		 */
		run_add(&loom, in->depth, in->end.depth);
		if (in->stop == STOP_WHOLE)
			stack->stop = STOP_INTERPRETER;
	}

	/* Native frames beyond a broken walk would seem to have called its last frame. */
	if (in->end.stop == STOP_WHOLE)
		natives_add(&loom, in->depth);
	else if (!in->end.depth)
		natives_add(&loom, MIN(site_by_order(&loom), in->depth));
	if (in->end.stop != STOP_WHOLE)
		stack->stop = in->end.stop;
	if (stack->count > MAX_USER_FRAMES) {
		stack->count = MAX_USER_FRAMES;
		stack->stop = STOP_TOO_DEEP;
	}
}

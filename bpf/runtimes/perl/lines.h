/*
 * Finds the line of a frame. Include bpf/runtimes/walkers.h instead.
 *
 * Perl does not run the cop of a statement that is alone in its block, so the current cop is that
 * of the `if` around it. The idle cop stays in the tree of ops, where caller() looks for it too.
 */
#pragma once

#include "bpf/runtimes/perl/interpreter.h"

/* Past either limit, a frame has the line of the current cop. */
#define PERL5_OPS_PER_ROUND 32
#define PERL5_OPS_PER_SEARCH 1024
#define PERL5_OPS_PER_WALK 2048

enum perl_search {
	PERL5_SEARCH_GOES_ON,
	PERL5_SEARCH_FOUND,
	PERL5_SEARCH_FAILED,
};

/* For the op in walk->object. */
INLINE uint32_t perl_op_type(const struct runtime_walk *walk)
{
	return walk->object_halves[PERL5_OP_BITS / 4] & PERL5_OP_TYPE_MASK;
}

INLINE uint64_t perl_op_sibling(const struct runtime_walk *walk)
{
	return walk->object_halves[PERL5_OP_BITS / 4] & PERL5_OP_HAS_SIBLING ?
		       walk->object_words[PERL5_OP_SIBLING / 8] :
		       0;
}

INLINE bool perl_op_is_wanted(const struct runtime_walk *walk)
{
	const struct perl_walk *perl = &walk->perl;

	if (perl->is_op_running)
		return perl->at.op == perl->op;
	return walk->object_words[PERL5_OP_NEXT / 8] == perl->op &&
	       perl_op_type(walk) != walk->runtime.perl.op_scope;
}

/* Visits one op, parents before children. Returns an enum perl_search. */
WALKER int perl_op_visit(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t sibling, child, count;
	struct perl_walk *perl;

	if (!walk)
		return PERL5_SEARCH_FAILED;
	perl = &walk->perl;
	if (--perl->ops_left < 0 || !object_fetch(walk, perl->at.op, PERL5_OP_FIRST_CHILD + 8))
		return PERL5_SEARCH_FAILED;
	if (!perl_op_type(walk) &&
	    walk->object_words[PERL5_OP_FORMER_TYPE / 8] == walk->runtime.perl.op_nextstate)
		perl->at.line = walk->object_halves[PERL5_COP_LINE / 4];
	if (perl_op_is_wanted(walk))
		return PERL5_SEARCH_FOUND;
	child = walk->object[PERL5_OP_FLAGS] & PERL5_OP_HAS_CHILDREN ?
			walk->object_words[PERL5_OP_FIRST_CHILD / 8] :
			0;
	/* The first branch stands for the statement, whose siblings are other statements. */
	count = perl->branch_count;
	sibling = count ? perl_op_sibling(walk) : 0;
	perl->branch_count = count = count ?: 1;
	OPAQUE(count);
	if (child && sibling) {
		if (count >= PERL5_SEARCH_DEPTH)
			return PERL5_SEARCH_FAILED;
		perl->branches[count] = (struct perl_branch){ sibling, perl->at.line };
		perl->branch_count++;
	}
	perl->at.op = child ?: sibling;
	if (perl->at.op)
		return PERL5_SEARCH_GOES_ON;
	perl->branch_count = --count;
	OPAQUE(count);
	perl->at = perl->branches[count % PERL5_SEARCH_DEPTH];
	return count ? PERL5_SEARCH_GOES_ON : PERL5_SEARCH_FAILED;
}

WALKER int perl_ops_visit(walk_handle handle)
{
	int result = PERL5_SEARCH_GOES_ON;

	for (uint32_t i = 0; i < PERL5_OPS_PER_ROUND && !result; i++)
		result = perl_op_visit(handle);
	return result;
}

/* The line of the walk's op, in the statement that has this line and this tree of ops. */
INLINE uint64_t perl_line_find(walk_handle handle, struct perl_walk *perl, uint64_t tree,
			       uint64_t line)
{
	int result = tree && perl->op ? PERL5_SEARCH_GOES_ON : PERL5_SEARCH_FAILED;

	perl->at = (struct perl_branch){ tree, line };
	perl->branch_count = 0;
	for (uint32_t i = 0; i < PERL5_OPS_PER_SEARCH / PERL5_OPS_PER_ROUND && !result; i++)
		result = perl_ops_visit(handle);
	return result == PERL5_SEARCH_FOUND ? perl->at.line : line;
}

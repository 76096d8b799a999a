/* The working memory of a walk of Perl's frames. */
#pragma once

#include <stdint.h>

#define PERL5_SITE_CACHE_SIZE 1024
#define PERL5_SEARCH_DEPTH 64

/* A place in a sub that has been seen already. */
struct perl_site {
	uint64_t tag;
	uint64_t key;
	uint64_t line;
};

/* The head of a context, which Perl pushes for each call, block and loop. */
struct perl_context {
	uint64_t type; /* with its flags */
	uint64_t cop;
	uint64_t return_op;
	int64_t lower_call;
	uint64_t sub;
};

/* An op that a search has yet to visit, and the line that holds there. */
struct perl_branch {
	uint64_t op;
	uint64_t line;
};

struct perl_text {
	uint64_t address;
	uint64_t size;
};

struct perl_walk {
	/* The stack of contexts that is being walked. */
	uint64_t previous_stack;
	uint64_t contexts;
	int64_t index; /* of the next context */
	int64_t top_call;
	uint64_t is_first_stack;
	struct perl_context context;
	uint64_t depth_of_runs; /* how many frames lie in runs that have ended */

	/* Where the next frame is: its statement, and its running op or the op after its call. */
	uint64_t cop;
	uint64_t op;
	uint64_t is_op_running;

	/* The sub of the frame that is being added. */
	uint64_t sub_flags;
	uint64_t sub_start;
	uint64_t sub_name;
	uint64_t sub_scope; /* its stash if it is NAMED, and else its glob's slots */
	struct perl_text name, package, file;

	/* The search for the statement that holds an op. */
	struct perl_branch at;
	uint64_t branch_count;
	int64_t ops_left; /* in this walk */
	struct perl_branch branches[PERL5_SEARCH_DEPTH];

	struct perl_site sites[PERL5_SITE_CACHE_SIZE];
};

/* Opens the .dwo and .dwp files that one reader asks for. May block. */
#pragma once

#include "daemon/inspect/debug_search.h"
#include "symbolize/sandbox/split_exchange.h"

struct split_search {
	struct split_opener base;
	struct opener opener;
	const struct debug_places *places;
	char *path;	  /* of the program */
	char *debug_path; /* or NULL */
	struct file_id program;
	struct root_route root;
	uint32_t requests;
	bool has_missed; /* a unit's file was nowhere or stale, so a later read may give more */
};

/* It copies the paths, and starts no opener until a file is asked for. */
void split_search_init(struct split_search *search, struct helper *helper,
		       const struct debug_places *places, const struct debug_subject *subject,
		       const char *debug_path);
void split_search_deinit(struct split_search *search);

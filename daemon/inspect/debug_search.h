/* Finds a program's debug file, and the file that dwz shares between such. It blocks. */
#pragma once

#include "daemon/inspect/opener.h"
#include "symbolize/debug/debug_paths.h"

struct debug_subject {
	const char *path;
	const struct file_id *id;
	const struct file_facts *facts;
	struct root_route root;
};

/* What the reader has said of a candidate, so that it need not be asked again. */
struct debug_verdict {
	struct file_id id;
	struct build_id wanted;
	int result;
	uint32_t name_sources;
	struct debug_link shared_file;
};

struct debug_verdicts {
	VECTOR_FIELDS(struct debug_verdict);
};

struct debug_choice {
	struct open_file debug;
	struct open_file shared;
	char *path;	       /* of the debug file, or NULL */
	char *refused;	       /* that of one from another build, or NULL */
	uint32_t name_sources; /* that the debug file adds */
	struct build_id
		missing; /* of a file that would add DWARF; its size is 0 if there is none */
	bool lacks_shared;
};

#define DEBUG_CHOICE_INIT ((struct debug_choice){ .debug.fd = -1, .shared.fd = -1 })

/* Whether there may be anything to find. */
bool debug_is_wanted(const struct file_facts *facts);

/* @verdicts are those of the last search for this subject, and are renewed. */
int debug_search(struct opener *opener, const struct debug_places *places,
		 const struct debug_subject *subject, struct debug_verdicts *verdicts,
		 struct debug_choice *choice);

void debug_choice_deinit(struct debug_choice *choice);

/* Differs between choices of different files, and is 0 for none. It is the same in every run. */
uint64_t debug_choice_stamp(const struct debug_choice *choice);

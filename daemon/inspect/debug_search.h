/* Finds a program's debug file, and the file that dwz shares between debug files. May block. */
#pragma once

#include "daemon/inspect/opener.h"
#include "symbolize/debug/debug_paths.h"

struct debug_subject {
	const char *path;
	const struct file_id *id;
	const struct file_facts *facts;
	struct root_route root;
};

/* The cached result of checking one candidate file. */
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
	char *refused;	       /* the path of a candidate from another build, or NULL */
	uint32_t name_sources; /* that the debug file adds */
	struct build_id
		missing; /* of a file that would add DWARF; its size is 0 if there is none */
	bool lacks_shared;
	bool pins_mount; /* one of the two may keep a mount busy while it is open */
};

#define DEBUG_CHOICE_INIT ((struct debug_choice){ .debug.fd = -1, .shared.fd = -1 })

/* Whether the file refers to a debug file or a dwz file that could add names. */
bool debug_is_wanted(const struct file_facts *facts);

/*
 * @verdicts has the results of the subject's last search, and is replaced with those of this one.
 */
int debug_search(struct opener *opener, const struct debug_places *places,
		 const struct debug_subject *subject, struct debug_verdicts *verdicts,
		 struct debug_choice *choice);

void debug_choice_deinit(struct debug_choice *choice);

/*
 * A hash of the chosen files, or 0 for none. It is the same in every run, so caches can key on it.
 */
uint64_t debug_choice_stamp(const struct debug_choice *choice);

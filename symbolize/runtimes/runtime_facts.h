/* What the sandboxed reader says about a file that holds an interpreter. */
#pragma once

#include <stdbool.h>

#include "bpf/abi/runtime.h"

#define MAX_ROLE_RANGES 24

/* What a native frame is to a runtime. A file's facts give the kinds of its own code. */
enum code_role {
	ROLE_FOREIGN,
	ROLE_UNWALKED,	/* foreign too: a call of an interpreter whose frames were not walked */
	ROLE_OWN,	/* in the runtime's file */
	ROLE_COLLECTOR, /* the same, and all that it calls is garbage collection */
	ROLE_REENTRY,	/* the same, and a call that it makes goes on with the run of its caller */
	ROLE_COMPILED,	/* in no file, so perhaps the runtime's JIT made it */
	ROLE_LOOP,	/* it executes bytecode for the call that it is in */
	ROLE_CALL,	/* there is one such frame for each run of interpreted frames */
};

/* In file offsets. */
struct role_range {
	uint32_t start;
	uint32_t end;
	uint32_t role;
};

/* Where a build keeps its threads' names and locks. Each folder of symbolize/threads has its own.
 */
struct thread_layout {
	uint64_t words[16];
};

struct runtime_facts {
	struct runtime runtime; /* of no kind, in most files */
	/* Its frames can be walked; if not, only the kind and @version are set. */
	uint32_t is_known;
	char version[24];
	uint32_t range_count;
	struct role_range ranges[MAX_ROLE_RANGES];
	struct thread_layout threads;
};

/* Makes a reader's answer safe to use. Returns false if it is malformed. */
bool runtime_facts_check(struct runtime_facts *facts);

/* The role of the code at a file offset. */
enum code_role runtime_facts_role(const struct runtime_facts *facts, uint64_t offset);

/* Such as "javascript", "V8" and "node". */
const char *runtime_name(enum runtime_kind kind);
const char *runtime_title(enum runtime_kind kind);
const char *runtime_file_stem(enum runtime_kind kind);

/* The runtime that a file of this name is likely to hold. Only its contents can tell for sure. */
enum runtime_kind runtime_by_file_name(const char *path);

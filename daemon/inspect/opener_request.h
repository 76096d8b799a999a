/* What the daemon can ask of an opener. */
#pragma once

#include <limits.h>

#include "symbolize/debug/debug_paths.h"
#include "symbolize/file_facts.h"
#include "symbolize/sandbox/peeker_child.h"

#define OPENER_RELATIVES 4
#define OPENER_MAX_FOUND 8
#define OPENER_MAX_COMMAND 32768
#define OPENER_MAX_CONTEXT (256 * KIB)

#define CONTAINER_ID_LENGTH 64
#define MAX_CONTAINER_NAME 512

/* The threads whose root directory a path is resolved in. */
struct root_route {
	uint32_t tid;
	uint32_t relatives[OPENER_RELATIVES]; /* processes that may have the same root, or 0 */
};

struct open_request {
	struct root_route root;
	uint64_t start;
	uint64_t end;
	uint64_t device;
	uint64_t inode;
	uint64_t mapped_at;  /* by CLOCK_REALTIME */
	uint64_t sampled_at; /* likewise; or 0, and then the file may have been written since */
	char path[PATH_MAX];
};

/* A place in a file, as a mapping of it would be listed. */
struct file_place {
	uint64_t device;
	uint64_t inode;
	uint64_t offset;
};

struct find_request {
	struct root_route root;
	struct file_id program; /* debug files must have its owner; it is never a result itself */
	bool is_for_reader;	/* it wants ELF files that are open for reading, for a moment */
	char paths[DEBUG_PATHS_SIZE]; /* from debug_paths_list() */
};

struct container_request {
	char id[CONTAINER_ID_LENGTH + 1];
	uint32_t owner;
};

/* All that a user's files can say of a rootless container. */
struct user_container {
	char name[MAX_CONTAINER_NAME + 1];
	char image[MAX_CONTAINER_NAME + 1];
};

/* The pid and the user ids that identify a perf map, kept for after the process has exited. */
struct jit_owner {
	uint32_t pid; /* in its own PID namespace; 0 until it is known */
	uint32_t users[4];
};

struct jit_request {
	struct open_request
		/*
		 * A thread of the process, or tid 0 after its exit; and its jitdump mapping, if
		 * any.
		 */
		dump;
	uint32_t pid;
	struct jit_owner owner;
	uint64_t started; /* by CLOCK_REALTIME; an older file is another process's */
};

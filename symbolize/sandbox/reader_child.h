/* The sandboxed side of reader.h, and the messages between the two. */
#pragma once

#include "symbolize/file_facts.h"
#include "symbolize/jit/jit_log.h"
#include "symbolize/sandbox/helper.h"
#include "symbolize/sandbox/sandbox.h"

#define READER_MAX_PAYLOAD (64UL << 20)

/*
 * The child first sends an int32_t: 0 once it has read from its files and is in its sandbox, or an
 * errno. Then come the parts that each kind lists, each after its size or an errno as an int64_t.
 * split_exchange.h has what may come before a list with DWARF. A reader that stays warm then sends
 * one byte, and takes another request about the same files.
 */
enum reader_kind {
	READ_TABLE, /* the identity; after a byte from the daemon, all facts and a table */
	READ_PART,  /* from offsets: a table, which is its rules, rows and functions */
	READ_DEBUG, /* facts, or -EKEYREJECTED if it does not match the link */
	READ_NAMES, /* from offsets: a list without DWARF; if wanted, one with it, and sections */
	READ_JIT,   /* from queries: the progress, the queries and a list */
	READ_ALLOCATOR, /* the sites of its allocator */
	READ_METHODS,	/* from queries: answers. The second file is the PDB of the first, if any */
};

/* The files of READ_NAMES. Most others have only the first. */
enum reader_slot {
	SLOT_PROGRAM,
	SLOT_DEBUG,
	SLOT_SHARED,
	SLOT_UNPACKED,
};

/* A request is followed by its payload, and then by @function_count function ranges. */
struct reader_request {
	uint32_t kind;
	uint32_t style;
	uint32_t with_dwarf;
	uint32_t reads_ahead;
	uint32_t is_whole;
	uint16_t has_functions;
	uint16_t stays_warm;
	uint64_t function_count;
	uint64_t unpacked_room;
	struct file_id ids[HELPER_MAX_FILES];
	struct build_id build_id; /* that the first file had at an earlier read, if any */
	struct debug_link link;
	struct jit_progress progress;
	uint64_t payload_size;
};

/* @files may be O_PATH descriptors. Returns the exit status. */
int reader_child_main(int socket, int *files, scmp_filter_ctx filter, uint64_t memory_limit);

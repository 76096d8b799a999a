/* The sandboxed side of reader.h, and the messages between the two. */
#pragma once

#include "symbolize/file_facts.h"
#include "symbolize/helper/sandbox.h"

#define READER_MAX_OFFSETS (1UL << 20)

/* With no offsets after it, it asks for the table; else for their names. */
struct reader_request {
	struct file_id id;
	uint64_t offset_count;
};

/*
 * The child first sends an int32_t: 0 once it has read from the file and is in its sandbox, or an
 * errno. Then come this, and two arrays: rules and rows, or ranges and text.
 */
struct reader_reply {
	struct file_facts facts;
	uint64_t counts[2];
};

/* @file may be an O_PATH descriptor. Returns the exit status. */
int reader_child_main(int socket, int file, scmp_filter_ctx filter, uint64_t memory_limit);

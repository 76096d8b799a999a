/* The messages on the socket between opener.c and opener_child.c. */
#pragma once

#include "daemon/inspect/opener_request.h"

enum opener_task {
	OPEN_MAPPING,
	OPEN_PATH, /* the same, without the mmap lock of its process */
	OPEN_ORIGINAL,
	COPY_FILE, /* its descriptor comes with the request */
	SCAN_MAPS,
	READ_COMMAND,
	FIND_FILES,
	FIND_JIT,
	PEEK,
	READ_CONTEXT,
	READ_START,
	READ_WORKING_DIRECTORY,
	FIND_CONTAINER,
};

/* The descriptors that go with FIND_JIT, in the request and in the reply. */
enum jit_slot {
	SLOT_LOG,
	SLOT_DIRECTORY,
	JIT_SLOTS,
};

struct opener_message {
	uint32_t task;
	uint32_t format;
	union {
		struct open_request open;
		struct file_id copy;
		struct find_request find;
		struct jit_request jit;
		struct peek_request peek;
		struct container_request container;
	};
};

/* A reply comes with a descriptor for each id, or is followed by @text_size bytes. */
struct opener_reply {
	int64_t error;
	struct file_id ids[OPENER_MAX_FOUND];
	uint32_t paths[OPENER_MAX_FOUND];
	struct jit_owner owner;
	uint32_t format;
	uint16_t is_local;
	uint16_t pins_mount;
	uint64_t address;
	struct file_place original;
	uint64_t text_size;
};

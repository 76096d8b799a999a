/* The privileged side of opener.h, and the messages between the two. It parses no file. */
#pragma once

#include <stdio.h>

#include "daemon/inspect/opener.h"

enum opener_task {
	OPEN_MAPPING,
	OPEN_PATH, /* the same, without the mmap lock of its process */
	SCAN_MAPS,
	READ_COMMAND,
	FIND_FILES,
	FIND_JIT,
	PEEK,
	READ_CONTEXT,
};

/* The slots for descriptors that FIND_JIT has, both ways. */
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
		struct find_request find;
		struct jit_request jit;
		struct peek_request peek;
	};
};

/* It comes with a descriptor for each id, or is followed by text. */
struct opener_reply {
	int64_t error;
	struct file_id ids[OPENER_MAX_FOUND];
	uint32_t paths[OPENER_MAX_FOUND];
	struct jit_owner owner;
	uint32_t format;
	uint16_t is_local;
	uint16_t pins_mount;
	uint64_t address;
	uint64_t text_size;
};

int opener_child_main(int socket);

/* Returns an O_PATH descriptor of the file behind a mapping. */
int mapped_file_open(const struct open_request *request, struct file_id *id);

/* Moves an O_PATH descriptor off its mount, if it can. Returns false if it keeps a mount busy. */
bool descriptor_unpin(int fd, const struct root_route *route);

/* Returns an O_PATH descriptor of the thread's root directory, or for 0 the host's; or -1. */
int root_open(uint32_t tid);

/* Returns an O_PATH descriptor, or -1. The path cannot lead out of @root. */
int open_in_root(int root, const char *path, int flags, uint64_t resolve);

/* Whether reading a file there has no effect, unlike in /proc and /sys. */
bool file_system_is_plain(int fd);

/* They fail as fopen() and open() do. */
FILE *maps_open(uint32_t tid);
int memory_open(uint32_t tid);

/* As in BPF, what cannot be read whole is zeroed. */
bool memory_read(int memory, void *to, uint64_t size, uint64_t address);

int thread_peek(const struct peek_request *request, struct buffer *out);
int context_payload_read(uint32_t tid, uint64_t *address, struct buffer *out);

void files_find(const struct find_request *request, struct opener_reply *reply, int *fds);

/* @fds holds what was known, and gets what is found. */
void jit_find(const struct opener_message *message, struct opener_reply *reply, int *fds);

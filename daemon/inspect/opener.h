/*
 * Finds the file behind a mapping, debug files and JIT logs, and reads from /proc/PID. Each can
 * hang, so a child of the helper does it. These functions return -ETIMEDOUT once that child has
 * been blocked for OPENER_SECONDS. One thread at a time may use an opener.
 */
#pragma once

#include <limits.h>

#include "bpf/abi/abi.h"
#include "symbolize/file_facts.h"
#include "symbolize/sandbox/child.h"

#define OPENER_SECONDS 2
#define OPENER_RELATIVES 4
#define OPENER_MAX_FOUND 8
#define OPENER_MAX_PATHS 16384 /* bytes */
#define OPENER_MAX_COMMAND 32768
#define OPENER_MAX_CONTEXT (256 * KIB)

struct opener {
	struct helper *helper;
	struct child child; /* stopped until it is needed */
};

/* Whose root a path is looked up in. */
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
	uint64_t mapped_at; /* by CLOCK_REALTIME */
	char path[PATH_MAX];
};

/* The byte before each path of a search. */
enum path_kind {
	PATH_ANYWHERE = 'a', /* in the process's root and the host's; root's file, or the owner's */
	PATH_TRUSTED = 't',  /* on the host, whoever owns it */
};

struct find_request {
	struct root_route root;
	struct file_id program;	      /* gives the owner, and is itself not wanted */
	char paths[OPENER_MAX_PATHS]; /* each ends with a zero byte, and so does the list */
};

struct found_file {
	struct open_file file;
	const char *path; /* in the request */
};

/* What outlasts a process of what is needed to find its perf map. */
struct jit_owner {
	uint32_t pid; /* in its own PID namespace; 0 until it is known */
	uint32_t users[4];
};

struct jit_request {
	struct open_request
		dump; /* has the thread, or 0 once it may be gone; the rest if it maps one */
	uint32_t pid;
	struct jit_owner owner;
	uint64_t started; /* by CLOCK_REALTIME; an older file is another process's */
};

/* Its descriptors are O_PATH, or -1. */
struct jit_place {
	struct jit_owner owner;
	uint32_t format;
	int directory;
	struct open_file log;
	bool pins_mount; /* one of its descriptors makes umount fail */
};

/* What to read of a thread that is not running. Each of the three may be left out. */
struct peek_request {
	uint32_t tid;
	bool copies_stack;
	struct stack_place place;
	struct label_source labels;
	uint32_t runtime_number;
	uint64_t runtime_base;
	uint64_t seed;
	struct runtime runtime;
};

struct opened {
	struct file_id id;
	bool is_local;	 /* file_id_read() of it cannot block */
	bool pins_mount; /* umount fails while the descriptor is open */
};

/* Returns an O_PATH descriptor of a regular file. */
int opener_open(struct opener *opener, const struct open_request *request, struct opened *ret);

/* Opens the regular files that exist among the paths, each once. Returns their number. */
int opener_find(struct opener *opener, const struct find_request *request,
		struct found_file found[OPENER_MAX_FOUND]);

/*
 * Gives new descriptors for what a process has now, or else for what @known has. Returns
 * -EKEYREJECTED, with *@ret set as well, if its perf map is not to be trusted.
 */
int opener_find_jit(struct opener *opener, const struct jit_request *request,
		    const struct jit_place *known, struct jit_place *ret);

/* Gives the executable's path, a zero byte, and the executable lines of the thread's maps. */
int opener_scan(struct opener *opener, uint32_t tid, struct buffer *text);

/* Gives the first OPENER_MAX_COMMAND bytes of the thread's arguments, joined by spaces. */
int opener_read_command(struct opener *opener, uint32_t tid, struct buffer *text);

/* Gives records like the kernel side's. Each follows its size, and is padded to 8 bytes. */
int opener_peek(struct opener *opener, const struct peek_request *request, struct buffer *records);

/* Gives OpenTelemetry's ProcessContext message. *@address is its mapping's, or 0 to look for it. */
int opener_read_context(struct opener *opener, uint32_t tid, uint64_t *address,
			struct buffer *message);

void opener_close(struct opener *opener);

/*
 * Finds the file behind a mapping, debug files and JIT logs, and reads from /proc/PID. Each can
 * hang, so a child of the helper does it. These functions return -ETIMEDOUT once that child has
 * been blocked for OPENER_SECONDS. One thread at a time may use an opener.
 */
#pragma once

#include "daemon/inspect/opener_request.h"
#include "symbolize/sandbox/child.h"

#define OPENER_SECONDS 2

struct opener {
	struct helper *helper;
	struct child child; /* stopped until it is needed */
	uint64_t homes_hang_until;
	bool has_timed_out; /* ever */
};

struct found_file {
	struct open_file file;
	const char *path; /* in the request */
	bool pins_mount;  /* it may, or another that was found with it */
};

/* Where a process's JIT log is. The descriptors are O_PATH, or -1. */
struct jit_place {
	struct jit_owner owner;
	uint32_t format;
	int directory;
	struct open_file log;
	bool pins_mount; /* one of its descriptors makes umount fail */
};

struct opened {
	struct file_id id;
	bool is_local;	 /* file_id_read() of it cannot block */
	bool pins_mount; /* umount fails while the descriptor is open */
};

/* What memory is a copy of. */
struct original {
	struct file_place place;
	char path[PATH_MAX];
};

/*
 * Returns an O_PATH descriptor of a regular file. Returns -EAGAIN if the file was written so close
 * to the sample that only a later sample can show which came first.
 */
int opener_open(struct opener *opener, const struct open_request *request, struct opened *ret);

/*
 * The same for the file whose code the request's range of memory is a copy of, at the address where
 * the process has loaded that file. Returns -ENOEXEC if there is none, or the memory is writable.
 */
int opener_open_original(struct opener *opener, const struct open_request *request,
			 struct opened *opened, struct original *ret);

/* Returns a descriptor of a copy of @file in memory, and gives its id. */
int opener_copy(struct opener *opener, const struct open_file *file, struct file_id *ret);

/* Opens the regular files that exist among the paths, each once. Returns their number. */
int opener_find(struct opener *opener, const struct find_request *request,
		struct found_file found[OPENER_MAX_FOUND]);

/*
 * Opens the process's current JIT log, or else returns new descriptors for @known. Returns
 * -EKEYREJECTED, with *@ret set as well, if the perf map is not to be trusted.
 */
int opener_find_jit(struct opener *opener, const struct jit_request *request,
		    const struct jit_place *known, struct jit_place *ret);

/*
 * Gives the executable's path, a zero byte, and the executable lines of the thread's maps. Each
 * begins with a space or MAP_MARK_REMAPPED.
 */
int opener_scan(struct opener *opener, uint32_t tid, struct buffer *text);

/* The same. *@context is the address of OpenTelemetry's process context, or 0. */
int opener_scan_with_context(struct opener *opener, uint32_t tid, struct buffer *text,
			     uint64_t *context);

/* Gives a struct process_start and its parts. */
int opener_read_start(struct opener *opener, uint32_t tid, struct buffer *bytes);

/* Gives the thread's working directory. Returns -ENOENT unless @file is found from there. */
int opener_read_working_directory(struct opener *opener, uint32_t tid, const char *file,
				  struct buffer *path);

/* Looks in the home of a rootless container's owner. */
int opener_find_container(struct opener *opener, const struct container_request *request,
			  struct user_container *ret);

/* Gives the first OPENER_MAX_COMMAND bytes of the thread's arguments, joined by spaces. */
int opener_read_command(struct opener *opener, uint32_t tid, struct buffer *text);

/*
 * Gives records in the BPF programs' format. Each follows its size, and is padded to 8 bytes. For a
 * batch, @request is an array.
 */
int opener_peek(struct opener *opener, const struct peek_request *request, struct buffer *records);

/* Gives OpenTelemetry's ProcessContext message. *@address is its mapping's, or 0 to look for it. */
int opener_read_context(struct opener *opener, uint32_t tid, uint64_t *address,
			struct buffer *message);

void opener_close(struct opener *opener);

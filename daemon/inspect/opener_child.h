/* The privileged side of opener.h. Files and stacks that it opens are parsed in the sandbox. */
#pragma once

#include <stdio.h>

#include "daemon/inspect/opener_message.h"

int opener_child_main(int socket);

/* Returns an O_PATH descriptor of the file behind a mapping. */
int mapped_file_open(const struct open_request *request, struct file_id *id);

/* The same for the file that memory is a copy of. It sets the reply's first id and its original. */
int original_open(const struct open_request *request, struct opener_reply *reply,
		  struct buffer *path);

/* Returns a memory file with what @fd holds, if that is still the file @id. */
int file_copy(int fd, const struct file_id *id, struct file_id *ret);

/* Returns a descriptor that can read the file of an O_PATH one, or -1. */
int descriptor_reopen(int fd);

/* Moves an O_PATH descriptor off its mount, if it can. Returns false if it keeps a mount busy. */
bool descriptor_unpin(int fd, const struct root_route *route);

/* Returns an O_PATH descriptor of the thread's root directory, or for 0 the host's; or -1. */
int root_open(uint32_t tid);

/* Returns an O_PATH descriptor, or -1. The path cannot lead out of @root. */
int open_in_root(int root, const char *path, int flags, uint64_t resolve);

/* Whether reading from the file system of @fd has no side effects, unlike /proc and /sys. */
bool file_system_is_plain(int fd);

/* Open /proc/TID/maps and /proc/TID/mem. They fail as fopen() and open() do. */
FILE *maps_open(uint32_t tid);
int memory_open(uint32_t tid);

/* Whether a mapping with this name has OpenTelemetry's process context. */
bool is_context_mapping(const char *name);

int maps_scan(uint32_t tid, struct buffer *text, uint64_t *context);
int start_read(uint32_t tid, struct buffer *out);
int working_directory_read(uint32_t tid, const char *file, struct buffer *out);
int user_container_find(const struct container_request *request, struct buffer *out);
/* The rest of a batch is read from @socket. */
int thread_peek(const struct peek_request *first, int socket, struct buffer *out);
int context_payload_read(uint32_t tid, uint64_t *address, struct buffer *out);

void files_find(const struct find_request *request, struct opener_reply *reply, int *fds);

/* @fds has the known descriptors, by enum jit_slot, and gets those that are found. */
void jit_find(const struct opener_message *message, struct opener_reply *reply, int *fds);

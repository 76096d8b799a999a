/*
 * The name that a program's owner knows it by: an interpreter's script, or else the name that it
 * was started by. Nothing else of a command line is kept.
 */
#pragma once

#include "base/cursor.h"
#include "daemon/inspect/opener.h"

/* A longer name is no name. */
#define MAX_PROGRAM_NAME 200

struct program_name {
	char *text;    /* or NULL, where the executable's name has to do */
	bool is_final; /* a read from /proc would add nothing */
	bool is_lost;  /* it runs a script whose name, or folder, can no longer be read */
	/* A relative path with a name such as main.py, whose folder is in the working directory. */
	char *relative_script;
};

/* @comm is the process's name as exec set it. It is empty if that exec was not seen. */
struct program_name program_name_from_comm(const char *executable, const char *comm);

/* @bytes are a struct process_start and its parts. They may be anything. */
struct program_name program_name_from_start(const char *executable, struct cursor bytes);

/* Completes a name that has a relative script. */
void program_name_set_directory(struct program_name *name, const char *working_directory);

/* Reads the final name of the program that thread @tid runs. It blocks. */
int program_name_read(struct opener *opener, uint32_t tid, const char *executable,
		      struct program_name *ret);

void program_name_deinit(struct program_name *name);

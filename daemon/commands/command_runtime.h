/* Guesses the runtime of the command after "--" before that starts; see early_runtime.h. */
#pragma once

#include <limits.h>

#include "daemon/kinds/pipeline.h"

struct guessed_file {
	uint64_t device;
	uint64_t inode;
	char path[PATH_MAX]; /* empty if there is none */
};

struct command_runtime {
	struct guessed_file program;
	struct guessed_file library; /* in case the program does not hold the interpreter itself */
};

/*
 * Guesses by the names of files, through PATH, "#!" and env. It reads the script, so call it in the
 * command's own process, as the command's user.
 */
void command_runtime_guess(const char *command, struct command_runtime *ret);

/* Returns once the kernel side expects the interpreter, or there is none, or time is up. */
void command_runtime_expect(struct command_runtime *runtime, struct pipeline *pipeline);

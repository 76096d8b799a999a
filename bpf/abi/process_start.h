/* How a process was started, as the top of its first stack has it. The process can write there. */
#pragma once

#include <stdint.h>

/* What the kernel side sends of each part. An opener reads more where that is not enough. */
#define START_POINTERS_SIZE 512
#define START_PATH_SIZE 512
#define START_ARGUMENTS_SIZE 2048

/* The three parts follow it, in the order of their sizes. Each may be cut short, or empty. */
struct process_start {
	uint64_t arguments_start;
	uint64_t arguments_end;
	uint64_t path_start;
	uint64_t pointers_size;	 /* argc, and then argv */
	uint64_t path_size;	 /* what was given to exec, with its zero byte */
	uint64_t arguments_size; /* the strings of argv */
};

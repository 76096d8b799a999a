/* How a skeleton unit refers to the file that has the rest of its DWARF. */
#pragma once

#include <stdint.h>

#define MAX_SPLIT_PATH 1024

/* The most files that one search gives. */
#define MAX_SPLIT_CANDIDATES 8

/* With an empty name, it asks for the program's package, the .dwp file. */
struct split_link {
	char name[MAX_SPLIT_PATH];
	char directory[MAX_SPLIT_PATH]; /* of the compilation */
	uint8_t was_mismatched; /* it asks for nothing: the files last given were of another build
				 */
};

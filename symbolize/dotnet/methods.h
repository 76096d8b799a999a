/* Names the methods of an assembly. The messages are those between the daemon and a reader. */
#pragma once

#include "symbolize/dotnet/lines.h"

#define MAX_METHOD_QUERIES 1024
#define MAX_METHOD_ANSWERS_SIZE (16 * MIB)

/* A request is this, and then the queries. */
struct assembly_query {
	uint32_t version; /* of the runtime */
	uint32_t stamp;	  /* which the file must have */
	uint32_t has_stamp;
};

/* The JIT's map from the method's code to its IL follows. */
struct method_query {
	uint32_t row;
	uint32_t bounds_size;
};

/* The name, the file and the lines follow. A method that does not exist has no name. */
struct method_answer {
	uint32_t name_size;
	uint32_t file_size;
	uint32_t first_line;
	uint32_t line_count;
};

/*
 * Appends an answer for each query, or for the first few if they are large. @pdb is used if it is
 * the assembly's. Returns -ENOEXEC if @image is no assembly, or -ESTALE if it is another.
 */
int assembly_methods_name(struct cursor image, struct cursor pdb, struct cursor request,
			  struct buffer *answers);

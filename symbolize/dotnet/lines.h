/* Joins the JIT's map from code to IL with a portable PDB's map from IL to lines. */
#pragma once

#include "base/vector.h"
#include "symbolize/dotnet/metadata.h"

/* From this offset up to the next row's. Line 0 is unknown. */
struct offset_line {
	uint32_t offset;
	uint32_t line;
};

struct offset_lines {
	VECTOR_FIELDS(struct offset_line);
};

/* A method has no lines past this many statements, or this many changes of line in its code. */
#define MAX_METHOD_LINES 8192

/* Appends the method's source file to @file, and its lines by offset in IL to the empty @lines. */
void pdb_lines_read(const struct metadata *pdb, uint32_t method, struct buffer *file,
		    struct offset_lines *lines);

/*
 * Appends lines by offset in code to the empty @lines. @bounds is the untrusted map as the JIT of
 * the runtime's @version has written it.
 */
void code_lines_make(struct cursor bounds, uint32_t version, const struct offset_lines *by_il,
		     struct offset_lines *lines);

/* The sampled addresses of one file, and what each source of names has found out about them. */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/name_list.h"
#include "symbolize/names/spot.h"

/* Beside ELF's bindings: where a name comes from that is in no symbol table. */
#define BINDING_GO 0xff
#define BINDING_STUB 0xfe

struct query {
	struct spot spot;
	uint64_t offset;
	struct elf_symbol best;
	/* From the outermost, with their symbols but no names. Empty if only @best is known. */
	VECTOR(struct name_frame) frames;
	uint64_t unit; /* the DWARF unit that has claimed it, or 0 */
	bool is_guess; /* read ahead, so it is worth no slow search */
	bool is_cut;   /* the last frame is at a call that cannot be followed */
};

/* In order of address. */
struct queries {
	VECTOR_FIELDS(struct query);
	struct interner strings; /* the first is empty */
};

/* Longer symbols are cut, and so are not demangled. */
#define MAX_SYMBOL_LENGTH 16384

static inline uint32_t queries_add_string(struct queries *queries, const char *text)
{
	return text ? interner_add(&queries->strings, text, strnlen(text, MAX_SYMBOL_LENGTH)) : 0;
}

/* Whether DWARF has nothing to add. */
static inline bool query_is_final(const struct query *query)
{
	return query->best.binding == BINDING_GO || query->best.binding == BINDING_STUB;
}

/*
 * What the keys of interpreted frames stand for. The kernel side sends a function's definition when
 * it first meets it, so names need neither the process nor its files. Equal functions of several
 * processes are kept once.
 */
#pragma once

#include "base/interner.h"
#include "daemon/common/counters.h"
#include "daemon/host/runtimes/function.h"
#include "daemon/kernel/sample.h"

/* The pieces that have come from one CPU. Those of a part follow one another. */
struct unfinished_definition {
	uint64_t key;
	uint32_t last_part;
	struct buffer bytes;
	struct {
		bool is_there;
		uint32_t start;
		uint32_t size;
		uint32_t detail;
	} parts[FUNCTION_PARTS];
};

struct definition_set {
	uint64_t serial; /* of its first function */
	struct interner keys;
	struct u32_vector meanings; /* for each key, a function or a site */
	struct interner functions;
	struct interner files;
	struct interner sites; /* each an array of struct interpreted_frame */
};

struct definitions {
	size_t memory_limit;
	struct counters *counters;
	uint64_t *defined; /* the kernel side's record of what it has sent */
	VECTOR(struct unfinished_definition) by_cpu;

	/* When the newer is full or old, the older goes, and all that is in use comes again. */
	struct definition_set newer, older;
	uint64_t rotations;
	uint64_t rotate_at; /* or 0 */
	/*
	 * The host clears this at the end of each turn, when the samples that came meanwhile are
	 * named.
	 */
	bool has_rotated;
	struct function_text text;
	struct buffer scratch;
};

/* Valid until the next piece is taken. */
struct interpreted_place {
	uint64_t serial; /* of its function; never the same for another */
	const char *name;
	const char *file;
	uint32_t first_line;
	uint32_t line; /* or 0 */
};

void definitions_deinit(struct definitions *definitions);

void definitions_take(struct definitions *definitions, uint32_t cpu,
		      const struct function_piece *piece);

/* Has the kernel side send each function's definition again when it next meets it. */
void definitions_ask_again(struct definitions *definitions);

/* Lets go of what is no longer in use. Call it about once a second. */
void definitions_periodic(struct definitions *definitions, uint64_t now);

/* Replaces each site among the sample's interpreted frames by the frames that it stands for. */
void definitions_expand(const struct definitions *definitions, struct sample *sample);

/* Returns false if the key has no definition. */
bool definitions_find(const struct definitions *definitions, uint64_t key, uint32_t position,
		      struct interpreted_place *ret);

/*
 * Works out rules for code that has no CFI, by following its control flow from a function's start.
 * What it finds must agree with itself (each return leaves the stack as it was found, and paths
 * that meet have one frame), or the whole function is left without rules.
 */
#pragma once

#include "symbolize/elf/elf_file.h"
#include "symbolize/unwind/code_map.h"

enum start_kind {
	START_ROOT,	 /* a thread begins here */
	START_CERTAIN,	 /* a function begins here */
	START_GUESSED,	 /* a function may begin here; accept it if the code behaves like one */
	START_IF_PROVEN, /* only if it also sets up a frame pointer, or returns with sp as it was */
	START_CASE,	 /* a case of a switch; accept it if it returns or rejoins its function */
};

struct code_flow;

struct flow_scope {
	struct range code;  /* only the gaps of the map in this range are explored */
	size_t max_decoded; /* instructions; what is not finished by then gets no rules */
	bool is_local;	    /* calls are not followed, and a prologue starts another function */
};

struct code_flow *code_flow_create(const struct elf_file *file, struct code_map *map,
				   struct flow_scope scope);

/* Appends what was found to @layer and frees @flow. Returns how many instructions it decoded. */
size_t code_flow_finish(struct code_flow *flow, struct code_layer *layer);

/* Says that a function begins at @address, so that no other one runs on into it. */
void code_flow_mark_start(struct code_flow *flow, uint64_t address);

/* Marks what the code in a range calls, or takes the address of. */
void code_flow_find_starts(struct code_flow *flow, uint64_t start, uint64_t end);

/* Explores a function and those that it calls. */
void code_flow_explore(struct code_flow *flow, uint64_t address, enum start_kind kind);

/* Tries each place in a range where a function may begin. */
void code_flow_sweep(struct code_flow *flow, uint64_t start, uint64_t end, enum start_kind kind);

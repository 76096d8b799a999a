/* What is known of each address of a file's code: its function and its unwind rule. */
#pragma once

#include "base/interner.h"
#include "base/ranges.h"
#include "symbolize/file_facts.h"

struct code_range {
	uint64_t start;
	uint64_t end;
	uint64_t function; /* its first address, or 0 */
	uint32_t rule;
	uint32_t source;
};

/* Ranges that ascend and do not overlap. */
struct code_layer {
	VECTOR_FIELDS(struct code_range);
};

#define RECENT_RULE_BITS 8

/* Most rows have one of a few rules, which are found here without the interner. */
struct recent_rule {
	struct unwind_rule rule;
	uint32_t number;
};

struct code_map {
	struct code_layer ranges;
	struct interner rules;
	struct recent_rule recent[1 << RECENT_RULE_BITS];
	/* Functions whose CFI saves the result register, as those do that land an exception. */
	struct u64_vector landing_functions;
	/* Only the bounds of functions are wanted, so a source may leave its rules out. */
	bool bounds_only;
};

enum layer_order {
	LAYER_BELOW,
	LAYER_ABOVE,
};

void code_map_init(struct code_map *map, bool bounds_only);
void code_map_deinit(struct code_map *map);

/* Appends the part of @range that lies past all that @layer has. */
void code_layer_add(struct code_map *map, struct code_layer *layer, struct code_range range,
		    struct unwind_rule rule);

/* Puts @layer over or under what the map has, and empties it. */
void code_map_merge(struct code_map *map, struct code_layer *layer, enum layer_order order);

/* The range that holds @address, or NULL. */
const struct code_range *code_map_find(const struct code_map *map, uint64_t address);

/* Finds the first gap from *@start up to @limit. Returns its end. */
uint64_t code_map_gap(const struct code_map *map, uint64_t *start, uint64_t limit);

/* The same without a search. The ranges before index *@next end by *@start. */
uint64_t code_map_next_gap(const struct code_map *map, size_t *next, uint64_t *start,
			   uint64_t limit);

static inline const struct unwind_rule *code_map_rule(const struct code_map *map,
						      const struct code_range *range)
{
	return interner_get(&map->rules, range->rule);
}

static inline bool rule_stops(const struct unwind_rule *rule, enum stop stop)
{
	return rule->kind == RULE_STOP && rule->offset == (int32_t)stop;
}

/* A place in memory at @bytes from a base, or PLACE_LOST if a rule cannot hold that. */
static inline int16_t place_at(enum place base, int64_t bytes)
{
	if (bytes % 8 || bytes < INT16_MIN || bytes > INT16_MAX)
		return PLACE_LOST;
	return PLACE(base, bytes / 8);
}

/* Where a function that has just been called finds its return address, and its CFA from sp. */
#if ARCH_HAS_LINK_REGISTER
#define ENTRY_RETURN_ADDRESS PLACE(PLACE_REGISTER, ARCH_LR)
#define ENTRY_CFA_OFFSET 0
#else
#define ENTRY_RETURN_ADDRESS PLACE(PLACE_CFA, -1)
#define ENTRY_CFA_OFFSET 8
#endif

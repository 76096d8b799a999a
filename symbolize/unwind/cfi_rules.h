/* Runs the CFI program of each function, and turns its rows into unwind rules. */
#pragma once

#include "symbolize/unwind/cfi_records.h"
#include "symbolize/unwind/code_map.h"

/*
 * Fills gaps in @map. From an unknown CFI instruction on, a function is STOP_UNSUPPORTED. So is a
 * PLT outside @parts, unless that is NULL.
 */
void cfi_rules_add(struct code_map *map, const struct cfi_records *records,
		   const struct ranges *parts);

/* Decides which rollups a history should have. */
#pragma once

#include "daemon/store/rollup.h"

/*
 * Appends the rollups of @windows, which are of one kind and in order, that are not among @known.
 * Each comes after those that it can be made from. Its size is the most that it may take.
 */
void rollups_plan(const struct window_files *windows, const struct rollup_files *known,
		  struct rollup_files *ret);

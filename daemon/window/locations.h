/* Gives each distinct frame of a window its location, and later its name. */
#pragma once

#include "daemon/window/window.h"

/* Beside the values of enum stop. */
enum marker {
	MARKER_JIT = STOP_COUNT,
	MARKER_UNKNOWN,
	MARKER_KERNEL,
	MARKER_LOST,
	MARKER_QUEUED,
	MARKER_UNTRACKED,
	MARKER_BEFORE,
	MARKER_INHERITED,
	MARKER_INTERPRETED_GAP,
};

uint32_t location_of_marker(struct window *window, unsigned int marker);

/*
 * Prefetches what the next two functions will read for a sample, so that the cache misses overlap.
 */
void locations_prefetch(const struct window *window, const struct finished_sample *finished);

/* A new location is named at once if it can be, and is otherwise listed as unnamed. */
uint32_t location_in_kernel(struct window *window, uint64_t address, uint64_t time);
uint32_t location_in_process(struct window *window, const struct finished_sample *finished,
			     const struct mapping *mapping, uint64_t pc);

uint32_t location_in_runtime(struct window *window, const struct finished_sample *finished,
			     struct woven_frame frame);

/* Whether a frame at @pc in @mapping would have to be named from the file. */
bool location_needs_file(const struct window *window, const struct mapping *mapping, uint64_t pc);

/* Names a location in a file from @names, which may lack it. */
void location_name(struct window *window, const struct unnamed *unnamed,
		   const struct name_list *names);

/* Names each location that has no name by its address or its kind of code. Returns their number. */
size_t locations_name_rest(struct window *window);

/* @name is NULL if there is none. A window without a profile ignores these. */
void location_name_kernel(struct window *window, uint32_t location, const char *name,
			  const char *module);
void location_name_jit(struct window *window, uint32_t location, const char *name);

/* Appends the name that is shown for a kernel symbol. */
void kernel_name_demangle(const char *name, enum demangling style, struct buffer *out);

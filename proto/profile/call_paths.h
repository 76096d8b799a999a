/* A sample's stack as its program's owner reads it: each frame with its nearest caller of theirs.
 */
#pragma once

#include "proto/profile/functions.h"
#include "proto/profile/origin.h"

struct call_frame {
	uint32_t row;	  /* in the function table */
	uint32_t caller;  /* a place in the path, or PROFILE_NONE */
	uint32_t library; /* likewise: the nearest frame of a dependency, below @caller */
	struct profile_line line;
	uint32_t module; /* a string of the profile */
	enum origin origin;
};

/* From the root. It may be empty. */
struct call_path {
	VECTOR_FIELDS(struct call_frame);
	bool lacks_interpreted_frames;
	size_t start; /* after the frames of the C library with which every program begins */
};

struct call_paths {
	struct function_table table;
	VECTOR(enum origin) origins; /* by row */
	struct u32_vector rows;
	struct call_path path;
};

void call_paths_init(struct call_paths *paths, const struct profile *profile);
void call_paths_deinit(struct call_paths *paths);

/*
 * Leaves out markers above the leaf, and an interpreter's native frames if the stack has its
 * language. A caller is another function, of the nearest origin that the stack has. The result is
 * valid until the next call.
 */
const struct call_path *call_paths_of(struct call_paths *paths,
				      const struct profile_sample *sample);

/*
 * Appends "@what in FUNCTION (FILE:LINE)", for the last path's innermost frame of the program's own
 * code, and with @with_caller ", from" its caller. Only @what if the path has no user frame.
 */
void call_path_describe(const struct call_paths *paths, const char *what, bool with_caller,
			struct buffer *out);

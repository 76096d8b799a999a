#include "proto/profile/call_paths.h"

#include "base/text.h"

void call_paths_init(struct call_paths *paths, const struct profile *profile)
{
	*paths = (struct call_paths){};
	function_table_init(&paths->table, profile, BY_FUNCTION);
}

void call_paths_deinit(struct call_paths *paths)
{
	function_table_deinit(&paths->table);
	vector_free(&paths->origins);
	vector_free(&paths->rows);
	vector_free(&paths->path);
}

static enum frame_kind kind_of(const struct call_paths *paths, uint32_t row)
{
	return paths->table.rows.items[row].kind;
}

/* Rows are numbered as stacks first have them, from the leaf, and so are their origins. */
static void frames_list(struct call_paths *paths, const struct profile_sample *sample)
{
	const struct profile *profile = paths->table.profile;
	size_t next = 0;

	function_table_stack(&paths->table, sample, &paths->rows);
	vector_reserve(&paths->path, paths->rows.count);
	paths->path.count = sample->depth ? paths->rows.count : 0;
	if (!sample->depth && paths->origins.count < paths->table.rows.count)
		vector_push(&paths->origins, ORIGIN_SYSTEM);
	for (size_t i = 0; i < sample->depth; i++) {
		const struct profile_mapping *mapping =
			profile_location_mapping(profile, sample->locations[i]);
		struct profile_lines lines = profile_location_lines(profile, sample->locations[i]);
		uint32_t module = mapping ? mapping->path : 0;

		vector_foreach(line, &lines) {
			uint32_t number = paths->rows.items[next++];
			const struct function_row *row = &paths->table.rows.items[number];

			if (number == paths->origins.count)
				vector_push(&paths->origins,
					    origin_find(row->kind, row->name, row->file,
							profile_string(profile, module)));
			paths->path.items[paths->path.count - next] =
				(struct call_frame){ .row = number,
						     .line = *line,
						     .module = module,
						     .origin = paths->origins.items[number] };
		}
	}
}

static bool is_c_library(const struct call_paths *paths, size_t place)
{
	const struct call_frame *frame = &paths->path.items[place];

	return frame->origin == ORIGIN_SYSTEM && kind_of(paths, frame->row) == FRAME_KIND_NATIVE;
}

/* The root is the program's entry point, which may have no name. */
static size_t start_find(const struct call_paths *paths)
{
	size_t place = 1;

	while (place < paths->path.count && is_c_library(paths, place))
		place++;
	if (place == 1 || place >= paths->path.count)
		return 0;
	return paths->path.items[0].origin <= ORIGIN_SYSTEM ? place : 0;
}

const struct call_path *call_paths_of(struct call_paths *paths, const struct profile_sample *sample)
{
	struct call_path *path = &paths->path;
	enum origin nearest = ORIGIN_STANDARD_LIBRARY;
	uint32_t caller = PROFILE_NONE, library = PROFILE_NONE;
	bool is_interpreted = false;
	size_t kept = 0;

	frames_list(paths, sample);
	vector_foreach(frame, path)
		is_interpreted |= frame_kind_is_interpreted(kind_of(paths, frame->row));
	/* A program that embeds an interpreter is not the script's owner's. */
	vector_foreach(frame, path)
		if (!is_interpreted || frame_kind_is_interpreted(kind_of(paths, frame->row)))
			nearest = MAX(nearest, frame->origin);
	path->lacks_interpreted_frames = false;
	vector_foreach(frame, path) {
		path->lacks_interpreted_frames |=
			kind_of(paths, frame->row) == FRAME_KIND_GAP &&
			text_equal(paths->table.rows.items[frame->row].name,
				   PROFILE_FRAMES_MISSING);
		if ((is_interpreted && frame->origin == ORIGIN_INTERPRETER) ||
		    (kind_of(paths, frame->row) == FRAME_KIND_GAP && frame != vector_last(path)))
			continue;
		frame->caller = caller != PROFILE_NONE && path->items[caller].row == frame->row ?
					path->items[caller].caller :
					caller;
		frame->library = frame->origin < ORIGIN_DEPENDENCY ? library : PROFILE_NONE;
		if (frame->origin >= nearest) {
			caller = kept;
			library = PROFILE_NONE;
		} else if (frame->origin == ORIGIN_DEPENDENCY) {
			library = kept;
		}
		path->items[kept++] = *frame;
	}
	path->count = kept;
	path->start = start_find(paths);
	return path;
}

static void frame_append(const struct call_paths *paths, const struct call_frame *frame,
			 struct buffer *out)
{
	const struct function_row *row = &paths->table.rows.items[frame->row];

	buffer_append_string(out, row->name);
	if (*row->file && frame->line.line)
		buffer_printf(out, " (%s:%u)", text_base_name(row->file), frame->line.line);
}

void call_path_describe(const struct call_paths *paths, const char *what, bool with_caller,
			struct buffer *out)
{
	const struct call_path *path = &paths->path;
	const struct call_frame *frame = path->count ? vector_last(path) : NULL;

	buffer_append_string(out, what);
	if (frame && frame->caller != PROFILE_NONE &&
	    frame->origin < path->items[frame->caller].origin)
		frame = &path->items[frame->caller];
	/* A runtime's native modules say less than the function that has called them. */
	for (const struct call_frame *up = frame; up && up->origin == ORIGIN_STANDARD_LIBRARY;
	     up = up->caller == PROFILE_NONE ? NULL : &path->items[up->caller])
		if (frame_kind_is_interpreted(kind_of(paths, up->row))) {
			frame = up;
			break;
		}
	if (!frame || frame->origin < ORIGIN_STANDARD_LIBRARY) {
		/* Without code of the program's own, the innermost user frame says the most. */
		for (frame = path->items + path->count; frame > path->items; frame--)
			if (paths->table.rows.items[frame[-1].row].kind != FRAME_KIND_KERNEL &&
			    paths->table.rows.items[frame[-1].row].kind != FRAME_KIND_GAP)
				break;
		if (frame-- == path->items)
			return;
	}
	buffer_append_string(out, " in ");
	frame_append(paths, frame, out);
	if (with_caller && frame->caller != PROFILE_NONE && frame->caller >= path->start) {
		buffer_append_string(out, ", from ");
		frame_append(paths, &path->items[frame->caller], out);
	}
}

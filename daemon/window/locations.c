#include "daemon/window/locations.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/host/files/tables.h"
#include "symbolize/names/demangle.h"

#define SERIAL_MARKER 0
#define SERIAL_KERNEL 1
#define SERIAL_INTERPRETED (1UL << 62)
#define SERIAL_UNDEFINED (1UL << 61)
#define SERIAL_UNOPENED (1UL << 63)

#define JIT_NAME "[jit]"

_Static_assert(MAX_NAME_LENGTH <= PROFILE_MAX_STRING, "names go into a profile as they are");

/* Returns whether the frame is new, and so has a blank location. */
static bool frame_add(struct window *window, struct frame_key key, uint32_t *location)
{
	*location = frame_table_add(&window->frames, key);
	if (*location < window->profile->locations.count)
		return false;
	profile_add_location(window->profile,
			     (struct profile_location){ key.offset, PROFILE_NONE, PROFILE_NONE });
	return true;
}

static void name_set(struct window *window, uint32_t location, const char *name)
{
	window->profile->locations.items[location].lines = profile_add_name(window->profile, name);
}

static void mapping_set(struct window *window, uint32_t location, const char *path,
			struct profile_mapping mapping)
{
	mapping.path = profile_add_string(window->profile, path);
	window->profile->locations.items[location].mapping =
		profile_add_mapping(window->profile, &mapping);
}

/*
 * Names arrive after their samples were counted against the limit, so they may exceed it by a
 * quarter.
 */
static bool has_room_for_names(const struct window *window)
{
	return window_memory(window) < window->settings->memory_limit / 4 * 5;
}

/* Parts of the kernel are in Rust. A C function keeps the suffix that other tools show. */
void kernel_name_demangle(const char *name, enum demangling style, struct buffer *out)
{
	demangle(name, text_after(name, "_R") ? style : DEMANGLE_NONE, out);
}

static void kernel_mapping_set(struct window *window, uint32_t location, const char *path)
{
	mapping_set(window, location, path,
		    (struct profile_mapping){ .start = PROFILE_KERNEL_START,
					      .limit = UINT64_MAX,
					      .is_kernel = true });
}

void location_name_kernel(struct window *window, uint32_t location, const char *name,
			  const char *module)
{
	_cleanup_(freep) char *path = xasprintf("[%s]", module);
	_cleanup_(vector_freep) struct buffer shown = {};
	struct profile_line line = {};

	if (!window->profile)
		return;
	kernel_mapping_set(window, location, path);
	name = name ?: path;
	kernel_name_demangle(name, window->settings->names->style, &shown);
	line.function = profile_add_function(window->profile, buffer_string(&shown), name, "", 0);
	window->profile->locations.items[location].lines =
		profile_add_lines(window->profile, &line, 1);
}

void location_name_jit(struct window *window, uint32_t location, const char *name)
{
	if (!window->profile)
		return;
	mapping_set(window, location, JIT_NAME, (struct profile_mapping){ .limit = INT64_MAX });
	name_set(window, location, name && has_room_for_names(window) ? name : JIT_NAME);
}

uint32_t location_of_marker(struct window *window, unsigned int marker)
{
	static const char *const names[] = { JIT_NAME,
					     "[unknown]",
					     "[kernel]",
					     "[lost]",
					     "[waiting for a CPU]",
					     "[not tracked]",
					     "[resident before profiling]",
					     "[inherited at fork]",
					     PROFILE_FRAMES_MISSING };
	uint32_t location;
	char text[64];

	if (!frame_add(window, (struct frame_key){ SERIAL_MARKER, marker }, &location))
		return location;
	window->profile->locations.items[location].address = 0;
	if (marker < STOP_COUNT)
		snprintf(text, sizeof(text), PROFILE_TRUNCATED "%s]", stop_text(marker));
	if (marker == MARKER_KERNEL)
		location_name_kernel(window, location, NULL, "kernel");
	else
		name_set(window, location, marker < STOP_COUNT ? text : names[marker - STOP_COUNT]);
	return location;
}

static char *address_name(const char *path, uint64_t address)
{
	return xasprintf("%s+0x%lx", text_base_name(path), address);
}

/* A file that can no longer be read may have left the bounds of its functions without CFI. */
static uint64_t function_start(const struct file *file, uint64_t address)
{
	size_t next = vector_upper_bound(&file->functions, start, address);

	return next && address < file->functions.items[next - 1].end ?
		       file->functions.items[next - 1].function :
		       address;
}

/* For a frame without a name. @frame has its other texts. */
static uint32_t function_make_up(struct window *window, const struct unnamed *unnamed,
				 const struct name_range *range, struct source_frame frame)
{
	uint64_t start =
		range && range->function ?
			range->function :
			function_start(unnamed->file,
				       window->profile->locations.items[unnamed->location].address);
	_cleanup_(freep) char *name = address_name(unnamed->file->path, start);

	return profile_add_function(window->profile, name, name, frame.file, frame.start_line);
}

static uint32_t function_copy(struct window *window, const struct name_list *names,
			      const struct name_frame *frame)
{
	return profile_copy_function(window->profile, &names->strings,
				     (struct profile_function){ frame->name, frame->symbol,
								frame->file, frame->start_line });
}

void location_name(struct window *window, const struct unnamed *unnamed,
		   const struct name_list *names)
{
	const struct name_range *range = name_list_find(names, unnamed->offset);
	size_t depth = range && has_room_for_names(window) ? range->depth : 0;
	struct profile_line lines[MAX_INLINE_DEPTH];

	for (size_t i = 0; i < depth; i++) {
		const struct name_frame *frame = &names->frames.items[range->first + i];

		lines[i].line = frame->line;
		lines[i].function = interner_size(&names->strings, frame->name) ?
					    function_copy(window, names, frame) :
					    function_make_up(window, unnamed, range,
							     name_list_frame(names, range, i));
	}
	if (!depth)
		lines[depth++] = (struct profile_line){ function_make_up(window, unnamed, range,
									 (struct source_frame){
										 .file = "" }),
							0 };
	window->profile->locations.items[unnamed->location].lines =
		profile_add_lines(window->profile, lines, depth);
}

size_t locations_name_rest(struct window *window)
{
	const struct profile *profile = window->profile;
	size_t count = 0;

	for (uint32_t i = 0; i < profile->locations.count; i++) {
		struct profile_location location = profile->locations.items[i];
		_cleanup_(freep) char *name = NULL;

		if (location.lines != PROFILE_NONE)
			continue;
		count++;
		if (location.mapping != PROFILE_NONE) {
			name = address_name(
				profile_string(profile, profile_location_mapping(profile, i)->path),
				location.address);
			name_set(window, i, name);
		} else if (location.address >= PROFILE_KERNEL_START) {
			location_name_kernel(window, i, NULL, "kernel");
		} else {
			location_name_jit(window, i, NULL);
		}
	}
	return count;
}

/* No viewer has the vDSO, so it is always named. */
static bool is_left_unnamed(const struct window *window, const struct file *file)
{
	const struct window_settings *settings = window->settings;

	return !file->facts.format || (settings->names->addresses_only && file != settings->vdso);
}

/* @segment may be NULL. */
static uint32_t segment_place(struct window *window, const struct file *file,
			      const struct code_segment *segment)
{
	struct profile_mapping mapping = { .limit = INT64_MAX };
	char build_id[BUILD_ID_TEXT_SIZE];

	if (segment) {
		uint64_t slack = MIN(segment->offset % 4096, segment->address);

		mapping.start = segment->address - slack;
		mapping.limit = segment->address + segment->size;
		mapping.offset = segment->offset - slack;
		mapping.is_unnamed = is_left_unnamed(window, file);
	}
	build_id_format(&file->facts.build_id, build_id);
	mapping.build_id = profile_add_string(window->profile, build_id);
	mapping.path = profile_add_string(window->profile, file->path);
	return profile_add_mapping(window->profile, &mapping);
}

/* Code is placed at its file's own addresses, so that all processes share its locations. */
static void location_place(struct window *window, uint32_t number, const struct file *file)
{
	struct profile_location *location = &window->profile->locations.items[number];
	const struct code_segment *segment = file_facts_segment(&file->facts, location->address);
	struct placed_segment *placed = &window->placed[file->serial % PLACED_SEGMENTS];

	if (!segment || placed->segment != segment || placed->serial != file->serial)
		*placed = (struct placed_segment){ file->serial, segment,
						   segment_place(window, file, segment) };
	location->mapping = placed->mapping;
	if (segment)
		location->address += segment->address - segment->offset;
}

static struct frame_key frame_key(const struct mapping *mapping, uint64_t pc)
{
	return (struct frame_key){ mapping->file ? mapping->file->serial :
						   SERIAL_UNOPENED | mapping->source->key.path_hash,
				   pc - mapping->bias };
}

void locations_prefetch(const struct window *window, const struct finished_sample *finished)
{
	const struct sample *sample = finished->sample;

	for (size_t i = 0; i < sample->frames.count; i++) {
		size_t kernel_depth = sample->record.kernel_depth;
		uint64_t pc = sample->frames.items[i];
		const struct mapping *mapping =
			i < kernel_depth ? NULL : finished->mappings[i - kernel_depth];

		if (i < kernel_depth)
			frame_table_prefetch(
				&window->frames,
				(struct frame_key){ SERIAL_KERNEL,
						    sample_kernel_address(sample, i) });
		else if (mapping && mapping->file)
			frame_table_prefetch(&window->frames, frame_key(mapping, pc));
	}
}

bool location_needs_file(const struct window *window, const struct mapping *mapping, uint64_t pc)
{
	struct frame_key key;

	if (!mapping->file || is_left_unnamed(window, mapping->file))
		return false;
	key = frame_key(mapping, pc);
	return frame_table_find(&window->frames, key) == FRAME_MISSING &&
	       !name_list_find(&mapping->file->names.full, key.offset);
}

static uint32_t location_in_jit(struct window *window, const struct finished_sample *finished,
				uint64_t pc)
{
	struct unnamed unnamed = { .jit = finished->jit, .offset = pc };

	if (!unnamed.jit)
		return location_of_marker(window, MARKER_JIT);
	if (frame_add(window, (struct frame_key){ unnamed.jit->serial, pc }, &unnamed.location)) {
		unnamed.moment = jit_moment(unnamed.jit, finished->sample->record.header.time);
		unnamed.jit->holds++;
		vector_push(&window->unnamed_in_jits, unnamed);
	}
	return unnamed.location;
}

uint32_t location_in_process(struct window *window, const struct finished_sample *finished,
			     const struct mapping *mapping, uint64_t pc)
{
	struct unnamed unnamed;

	if (!mapping)
		return location_of_marker(window, MARKER_UNKNOWN);
	if (mapping_is_jit(mapping))
		return location_in_jit(window, finished, pc);
	unnamed = (struct unnamed){ .file = mapping->file, .offset = pc - mapping->bias };
	if (!frame_add(window, frame_key(mapping, pc), &unnamed.location))
		return unnamed.location;

	if (!unnamed.file) {
		_cleanup_(freep) char *name = address_name(mapping->source->path, unnamed.offset);

		mapping_set(window, unnamed.location, mapping->source->path,
			    (struct profile_mapping){ .limit = INT64_MAX });
		name_set(window, unnamed.location, name);
		return unnamed.location;
	}
	location_place(window, unnamed.location, unnamed.file);
	if (is_left_unnamed(window, unnamed.file) ||
	    name_list_find(&unnamed.file->names.full, unnamed.offset)) {
		location_name(window, &unnamed, &unnamed.file->names.full);
	} else {
		file_hold(unnamed.file);
		vector_push(&window->unnamed, unnamed);
	}
	return unnamed.location;
}

/* @place has an empty name if it is unknown. */
static uint32_t place_locate(struct window *window, enum runtime_kind runtime, struct frame_key key,
			     struct interpreted_place place)
{
	struct profile_line line;
	uint32_t location;
	char module[32];

	if (!frame_add(window, key, &location))
		return location;
	snprintf(module, sizeof(module), "[%s]", runtime_name(runtime));
	mapping_set(window, location, module, (struct profile_mapping){ .limit = INT64_MAX });
	place.name = *place.name ? place.name : module;
	line = (struct profile_line){ profile_add_function(window->profile, place.name, place.name,
							   place.file, place.first_line),
				      place.line };
	window->profile->locations.items[location].address = 0;
	window->profile->locations.items[location].lines =
		profile_add_lines(window->profile, &line, 1);
	return location;
}

static uint32_t location_without_function(struct window *window, enum runtime_kind runtime,
					  uint64_t key)
{
	static const char *const markers[FIRST_FUNCTION_KEY] = {
		[KEY_NONE] = "",
		[KEY_GARBAGE_COLLECTION] = "[garbage collection]",
		[KEY_FROZEN_FRAMES] = "[frozen frames]",
		[KEY_REGULAR_EXPRESSION] = "[regular expression]",
		[KEY_WEBASSEMBLY] = "[WebAssembly]",
	};

	return place_locate(window, runtime, (struct frame_key){ SERIAL_UNDEFINED | runtime, key },
			    (struct interpreted_place){ .name = markers[key], .file = "" });
}

static uint32_t location_in_function(struct window *window, const struct finished_sample *finished,
				     uint64_t key, uint32_t position)
{
	uint64_t tag = key + finished->definitions->replacements * GOLDEN;
	struct interpreted_place place;
	struct remembered_frame *known;

	window->interpreted = window->interpreted ?: xcalloc(REMEMBERED_FRAMES, sizeof(*known));
	known = &window->interpreted[key_mix(key, position) % REMEMBERED_FRAMES];
	if (tag && known->key == tag && known->position == position)
		return known->location;
	if (!definitions_find(finished->definitions, key, position, &place)) {
		window->settings->counters->frames_undefined++;
		return location_without_function(window, finished->runtime, KEY_NONE);
	}
	*known = (struct remembered_frame){
		.key = tag,
		.position = position,
		.location = place_locate(
			window, finished->runtime,
			(struct frame_key){ SERIAL_INTERPRETED | place.serial, place.line }, place),
	};
	return known->location;
}

uint32_t location_in_runtime(struct window *window, const struct finished_sample *finished,
			     struct woven_frame frame)
{
	const struct interpreted_frame *found;

	if (frame.index == WOVEN_COLLECTION)
		return location_without_function(window, finished->runtime, KEY_GARBAGE_COLLECTION);
	found = &finished->sample->interpreted.items[frame.index];
	if (found->key < FIRST_FUNCTION_KEY)
		return location_without_function(window, finished->runtime, found->key);
	return location_in_function(window, finished, found->key,
				    frame.is_position_stale ? POSITION_UNKNOWN : found->position);
}

/* Returns false unless an earlier window has had the built-in function at @address. */
static bool built_in_name(struct window *window, uint32_t location, uint64_t address)
{
	const struct name_list *names = &window->settings->kernel_code->names;
	const struct name_range *range = name_list_find(names, address);
	struct profile_line line = {};

	if (!range)
		return false;
	kernel_mapping_set(window, location, "[kernel]");
	line.function = function_copy(window, names, &names->frames.items[range->first]);
	window->profile->locations.items[location].lines =
		profile_add_lines(window->profile, &line, 1);
	return true;
}

uint32_t location_in_kernel(struct window *window, uint64_t address, uint64_t time)
{
	struct kernel_code *code = window->settings->kernel_code;
	bool is_built_in = address >= code->text_start && address < code->text_end;
	const struct kernel_program *program =
		is_built_in ? NULL : kernel_code_find(code, address, time);
	uint64_t serial = program		       ? program->serial :
			  is_built_in || !code->serial ? SERIAL_KERNEL :
							 code->serial;
	uint32_t location;

	/* The sample has waited for a file, and its code has been replaced meanwhile. */
	if (program && program->loaded_at > time)
		return location_of_marker(window, MARKER_KERNEL);
	code->was_sampled_outside |= !is_built_in && !program;
	if (!frame_add(window, (struct frame_key){ serial, address }, &location))
		return location;
	if (program)
		location_name_kernel(window, location, program->name, program->module);
	else if (!built_in_name(window, location, address))
		vector_push(&window->unnamed_in_kernel,
			    (struct unnamed){ .offset = address, .location = location });
	return location;
}

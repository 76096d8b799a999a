#include "proto/profile/frame_copy.h"

#include "base/alloc.h"
#include "base/cleanup.h"

static void remap_init(struct remap *remap, size_t count)
{
	remap->numbers = xcalloc(count, sizeof(*remap->numbers));
	remap->is_wanted = xcalloc(count, sizeof(*remap->is_wanted));
}

static void remap_deinit(struct remap *remap)
{
	free(remap->numbers);
	free(remap->is_wanted);
	vector_free(&remap->wanted);
}

static void remap_want(struct remap *remap, uint32_t number)
{
	if (remap->is_wanted[number])
		return;
	remap->is_wanted[number] = true;
	vector_push(&remap->wanted, number);
}

/* @batch has the entries of @remap->wanted, in that order. */
static void remap_intern(struct remap *remap, struct interner_batch *batch, struct interner *to)
{
	_cleanup_(freep) uint32_t *numbers = xcalloc(remap->wanted.count, sizeof(*numbers));

	interner_add_batch(to, batch, numbers);
	for (size_t i = 0; i < remap->wanted.count; i++)
		remap->numbers[remap->wanted.items[i]] = numbers[i];
}

void frame_copy_init(struct frame_copy *copy)
{
	const struct profile *from = copy->from;

	remap_init(&copy->strings, interner_count(&from->strings));
	remap_init(&copy->functions, interner_count(&from->functions));
	remap_init(&copy->line_sets, interner_count(&from->line_sets));
	remap_init(&copy->locations, from->locations.count);
	copy->mappings = xcalloc(interner_count(&from->mappings), sizeof(*copy->mappings));
}

void frame_copy_deinit(struct frame_copy *copy)
{
	remap_deinit(&copy->strings);
	remap_deinit(&copy->functions);
	remap_deinit(&copy->line_sets);
	remap_deinit(&copy->locations);
	free(copy->mappings);
	interner_batch_deinit(&copy->batch);
}

uint32_t frame_copy_string(struct frame_copy *copy, uint32_t number)
{
	const struct interner *strings = &copy->from->strings;

	if (!copy->strings.numbers[number])
		copy->strings.numbers[number] = interner_copy(&copy->to->strings, strings, number);
	return copy->strings.numbers[number];
}

uint32_t frame_copy_mapping(struct frame_copy *copy, uint32_t number)
{
	struct profile_mapping mapping;

	if (number == PROFILE_NONE || copy->mappings[number])
		return number == PROFILE_NONE ? number : copy->mappings[number] - 1;
	mapping = *(const struct profile_mapping *)interner_get(&copy->from->mappings, number);
	/* In pprof, only its start says that a module is the kernel's. */
	if (copy->detail < DETAIL_ADDRESSES)
		mapping = (struct profile_mapping){ .start = mapping.is_kernel ?
								     PROFILE_KERNEL_START :
								     0,
						    .path = mapping.path,
						    .is_kernel = mapping.is_kernel };
	mapping.path = frame_copy_string(copy, mapping.path);
	mapping.build_id = frame_copy_string(copy, mapping.build_id);
	copy->mappings[number] = 1 + profile_add_mapping(copy->to, &mapping);
	return copy->mappings[number] - 1;
}

void frame_copy_want(struct frame_copy *copy, const uint32_t *locations, size_t count)
{
	for (size_t i = 0; i < count; i++)
		remap_want(&copy->locations, locations[i]);
}

static struct profile_function function_kept(const struct frame_copy *copy, uint32_t number)
{
	struct profile_function function = *profile_function(copy->from, number);

	if (copy->detail < DETAIL_ADDRESSES)
		function.symbol = 0;
	return function;
}

static void references_want(struct frame_copy *copy)
{
	vector_foreach(number, &copy->locations.wanted)
		remap_want(&copy->line_sets, copy->from->locations.items[*number].lines);
	vector_foreach(number, &copy->line_sets.wanted) {
		struct profile_lines lines = profile_line_set(copy->from, *number);

		vector_foreach(line, &lines)
			remap_want(&copy->functions, line->function);
	}
	vector_foreach(number, &copy->functions.wanted) {
		struct profile_function function = function_kept(copy, *number);

		remap_want(&copy->strings, function.name);
		remap_want(&copy->strings, function.symbol);
		remap_want(&copy->strings, function.file);
	}
}

static void strings_copy(struct frame_copy *copy)
{
	const struct interner *strings = &copy->from->strings;

	vector_foreach(number, &copy->strings.wanted)
		interner_batch_push(&copy->batch, interner_get(strings, *number),
				    interner_size(strings, *number));
	remap_intern(&copy->strings, &copy->batch, &copy->to->strings);
}

static void functions_copy(struct frame_copy *copy)
{
	vector_foreach(number, &copy->functions.wanted) {
		struct profile_function function = function_kept(copy, *number);

		function.name = copy->strings.numbers[function.name];
		function.symbol = copy->strings.numbers[function.symbol];
		function.file = copy->strings.numbers[function.file];
		interner_batch_push(&copy->batch, &function, sizeof(function));
	}
	remap_intern(&copy->functions, &copy->batch, &copy->to->functions);
}

static void line_sets_copy(struct frame_copy *copy)
{
	_cleanup_(vector_freep) VECTOR(struct profile_line) kept = {};

	vector_foreach(number, &copy->line_sets.wanted) {
		struct profile_lines lines = profile_line_set(copy->from, *number);

		kept.count = 0;
		vector_foreach(line, &lines)
			vector_push(&kept, (struct profile_line){
						   copy->functions.numbers[line->function],
						   copy->detail >= DETAIL_LINES ? line->line : 0 });
		interner_batch_push(&copy->batch, kept.items, kept.count * sizeof(*kept.items));
	}
	remap_intern(&copy->line_sets, &copy->batch, &copy->to->line_sets);
}

static void locations_copy(struct frame_copy *copy)
{
	vector_foreach(number, &copy->locations.wanted) {
		struct profile_location location = copy->from->locations.items[*number];

		if (copy->detail < DETAIL_ADDRESSES)
			location.address = 0;
		location.mapping = frame_copy_mapping(copy, location.mapping);
		location.lines = copy->line_sets.numbers[location.lines];
		interner_batch_push(&copy->batch, &location, sizeof(location));
	}
	remap_intern(&copy->locations, &copy->batch, copy->known);
	for (uint32_t i = copy->to->locations.count; i < interner_count(copy->known); i++)
		profile_add_location(
			copy->to, *(const struct profile_location *)interner_get(copy->known, i));
}

void frame_copy_run(struct frame_copy *copy)
{
	references_want(copy);
	strings_copy(copy);
	functions_copy(copy);
	line_sets_copy(copy);
	locations_copy(copy);
}

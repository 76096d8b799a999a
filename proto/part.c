#include "proto/part.h"

#include "base/alloc.h"

static struct profile_type type_copy(struct profile *to, const struct profile *from,
				     struct profile_type type)
{
	return profile_type(to, profile_string(from, type.name), profile_string(from, type.unit));
}

void part_begin(struct part *part, const struct profile *whole, uint64_t delay)
{
	struct profile *profile = profile_create();

	profile->types[0] = type_copy(profile, whole, whole->types[whole->default_type]);
	profile->type_count = 1;
	profile->period_type = type_copy(profile, whole, whole->period_type);
	profile->period = whole->period;
	profile->time = whole->time + delay;
	profile->duration = whole->duration;
	*part = (struct part){ .profile = profile,
			       .locations = xcalloc(whole->locations.count, sizeof(uint32_t)) };
}

void part_end(struct part *part)
{
	profile_destroy(part->profile);
	interner_deinit(&part->frames);
	free(part->locations);
	vector_free(&part->stack);
}

/* A backend drops the addresses of named frames, so all those of one line are one here. */
static uint32_t part_frame(struct part *part, uint32_t mapping, uint32_t lines)
{
	struct profile_location location = { 0, mapping, lines };
	uint32_t number = interner_add(&part->frames, &location, sizeof(location));

	if (number == part->profile->locations.count)
		profile_add_location(part->profile, location);
	return number;
}

static uint32_t lines_copy(struct profile *to, const struct profile *from, uint32_t location)
{
	struct profile_lines lines = profile_location_lines(from, location);
	_cleanup_(vector_freep) VECTOR(struct profile_line) copies = {};

	vector_foreach(line, &lines) {
		const struct profile_function *function = profile_function(from, line->function);
		uint32_t copy = profile_add_function(to, profile_string(from, function->name),
						     profile_string(from, function->symbol),
						     profile_string(from, function->file),
						     function->start_line);

		vector_push(&copies, (struct profile_line){ copy, line->line });
	}
	return profile_add_lines(to, copies.items, copies.count);
}

static uint32_t part_location(struct part *part, const struct profile *whole, uint32_t location)
{
	const struct profile_mapping *original = profile_location_mapping(whole, location);
	uint32_t mapping = PROFILE_NONE;

	if (part->locations[location])
		return part->locations[location] - 1;
	if (original) {
		struct profile_mapping copy = *original;

		/* A backend shows no frame for a location without a name. */
		copy.is_unnamed = false;
		copy.path = profile_add_string(part->profile, profile_string(whole, copy.path));
		copy.build_id =
			profile_add_string(part->profile, profile_string(whole, copy.build_id));
		mapping = profile_add_mapping(part->profile, &copy);
	}
	part->locations[location] =
		part_frame(part, mapping, lines_copy(part->profile, whole, location)) + 1;
	return part->locations[location] - 1;
}

void part_set_labels(struct part *part, const struct label_vector *labels)
{
	_cleanup_(vector_freep) VECTOR(struct profile_label) copies = {};

	vector_foreach(label, labels) {
		uint32_t key = profile_add_string(part->profile, label->key);
		uint32_t text = profile_add_string(part->profile, label->value);

		vector_push(&copies, (struct profile_label){ key, text, 0 });
	}
	part->labels = profile_add_labels(part->profile, copies.items, copies.count);
}

void part_add(struct part *part, const struct profile *whole, uint32_t number)
{
	struct profile_sample sample = profile_sample(whole, number);

	part->stack.count = 0;
	for (size_t i = 0; i < sample.depth; i++) {
		if (sample.depth > PART_MAX_DEPTH && i == PART_MAX_DEPTH / 2) {
			vector_push(&part->stack,
				    part_frame(part, PROFILE_NONE,
					       profile_add_name(part->profile, FRAMES_LEFT_OUT)));
			i = sample.depth - PART_MAX_DEPTH / 2;
			continue;
		}
		vector_push(&part->stack, part_location(part, whole, sample.locations[i]));
	}
	profile_add_sample(part->profile, part->labels, part->stack.items, part->stack.count,
			   &sample.values[whole->default_type]);
}

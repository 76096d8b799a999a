#include "proto/push/part.h"

#include "base/alloc.h"
#include "proto/profile/kinds.h"

static struct profile_type type_copy(struct profile *to, const struct profile *from,
				     struct profile_type type)
{
	return profile_type(to, profile_string(from, type.name), profile_string(from, type.unit));
}

void part_begin_types(struct part *part, const struct profile *whole, uint64_t delay,
		      uint64_t types)
{
	struct profile *profile = profile_create();

	*part = (struct part){ .profile = profile };
	for (size_t i = 0; i < whole->type_count; i++) {
		if (!(types >> i & 1))
			continue;
		if (i <= whole->default_type)
			profile->default_type = profile->type_count;
		part->types[profile->type_count] = i;
		profile->types[profile->type_count++] = type_copy(profile, whole, whole->types[i]);
	}
	profile->period_type = type_copy(profile, whole, whole->period_type);
	profile->period = whole->period;
	profile->time = whole->time + delay;
	profile->duration = whole->duration;
	part->locations = xcalloc(whole->locations.count, sizeof(uint32_t));
	part->functions = xcalloc(interner_count(&whole->functions), sizeof(uint32_t));
	part->mappings = xcalloc(interner_count(&whole->mappings), sizeof(uint32_t));
}

void part_begin(struct part *part, const struct profile *whole, uint64_t delay)
{
	part_begin_types(part, whole, delay,
			 kinds[profile_kind(whole)].pushes_all_types ? UINT64_MAX :
								       1UL << whole->default_type);
}

void part_end(struct part *part)
{
	profile_destroy(part->profile);
	interner_deinit(&part->frames);
	free(part->locations);
	free(part->functions);
	free(part->mappings);
	vector_free(&part->lines);
	vector_free(&part->stack);
	vector_free(&part->labels);
}

/* A backend drops the addresses of named frames, so locations with equal lines merge. */
static uint32_t part_frame(struct part *part, uint32_t mapping, uint32_t lines)
{
	struct profile_location location = { .mapping = mapping, .lines = lines };
	uint32_t number = interner_add(&part->frames, &location, sizeof(location));

	if (number == part->profile->locations.count)
		profile_add_location(part->profile, location);
	return number;
}

static uint32_t part_lines(struct part *part, const struct profile *whole, uint32_t location)
{
	struct profile_lines lines = profile_location_lines(whole, location);

	part->lines.count = 0;
	vector_foreach(line, &lines) {
		uint32_t *copy = &part->functions[line->function];

		if (!*copy)
			*copy = 1 + profile_copy_function(part->profile, &whole->strings,
							  *profile_function(whole, line->function));
		vector_push(&part->lines, (struct profile_line){ *copy - 1, line->line });
	}
	return profile_add_lines(part->profile, part->lines.items, part->lines.count);
}

static uint32_t part_mapping(struct part *part, const struct profile *whole, uint32_t number)
{
	struct profile_mapping copy;

	if (number == PROFILE_NONE || part->mappings[number])
		return number == PROFILE_NONE ? number : part->mappings[number] - 1;
	copy = *(const struct profile_mapping *)interner_get(&whole->mappings, number);
	/* A backend shows no frame for a location without a name. */
	copy.is_unnamed = false;
	copy.path = interner_copy(&part->profile->strings, &whole->strings, copy.path);
	copy.build_id = interner_copy(&part->profile->strings, &whole->strings, copy.build_id);
	part->mappings[number] = 1 + profile_add_mapping(part->profile, &copy);
	return part->mappings[number] - 1;
}

static uint32_t part_location(struct part *part, const struct profile *whole, uint32_t location)
{
	if (!part->locations[location]) {
		uint32_t mapping =
			part_mapping(part, whole, whole->locations.items[location].mapping);

		part->locations[location] =
			1 + part_frame(part, mapping, part_lines(part, whole, location));
	}
	return part->locations[location] - 1;
}

static void label_push(struct part *part, const char *key, const char *value)
{
	struct profile_label label = { .key = profile_add_string(part->profile, key) };

	label.text = profile_add_string(part->profile, value);
	vector_push(&part->labels, label);
}

void part_set_labels(struct part *part, const struct label_vector *labels)
{
	part->labels.count = 0;
	vector_foreach(label, labels)
		label_push(part, label->key, label->value);
	part->label_set = profile_add_labels(part->profile, part->labels.items, part->labels.count);
}

/* Pyroscope keeps span_id on the sample. Before 2.1.0, it makes a series of each trace_id. */
static uint32_t spans_add(struct part *part, const struct profile *whole,
			  const struct profile_sample *sample)
{
	static const struct {
		const char *key;
		size_t digits;
	} ids[] = { { SPAN_KEY, 16 }, { TRACE_KEY, 32 } };
	size_t count = part->labels.count;
	uint32_t set = part->label_set;

	for (size_t i = 0; i < MIN((size_t)part->span_labels, ARRAY_SIZE(ids)); i++) {
		const char *id = profile_label_text(whole, sample, ids[i].key);

		if (strlen(id) == ids[i].digits &&
		    strspn(id, "0123456789abcdefABCDEF") == strlen(id))
			label_push(part, ids[i].key, id);
	}
	if (part->labels.count > count)
		set = profile_add_labels(part->profile, part->labels.items, part->labels.count);
	part->labels.count = count;
	return set;
}

void part_add(struct part *part, const struct profile *whole, uint32_t number)
{
	struct profile_sample sample = profile_sample(whole, number);
	int64_t values[PROFILE_MAX_TYPES];

	for (size_t i = 0; i < part->profile->type_count; i++)
		values[i] = sample.values[part->types[i]];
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
	profile_add_sample(part->profile, spans_add(part, whole, &sample), part->stack.items,
			   part->stack.count, values);
}

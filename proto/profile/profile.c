#include "proto/profile/profile.h"

#include "base/alloc.h"
#include "base/text.h"

struct profile *profile_create(void)
{
	struct profile *profile = NEW(struct profile);

	profile_add_string(profile, "");
	return profile;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	interner_deinit(&profile->strings);
	interner_deinit(&profile->mappings);
	interner_deinit(&profile->functions);
	interner_deinit(&profile->line_sets);
	interner_deinit(&profile->label_sets);
	interner_deinit(&profile->samples);
	vector_free(&profile->locations);
	vector_free(&profile->values);
	vector_free(&profile->moments);
	interner_deinit(&profile->shares);
	vector_free(&profile->comments);
	vector_free(&profile->scratch);
	free(profile);
}

static bool is_plain(const uint8_t *bytes, size_t size)
{
	uint8_t odd = 0;

	for (size_t i = 0; i < size; i++)
		odd |= bytes[i] < ' ' || bytes[i] > '~';
	return !odd;
}

uint32_t profile_add_bytes(struct profile *profile, const void *text, size_t size)
{
	/* With room for the rest of a character that begins at the limit. */
	uint8_t copy[PROFILE_MAX_STRING + 4];

	size = MIN(size, sizeof(copy) - 1);
	if (is_plain(text, size))
		return interner_add(&profile->strings, text, MIN(size, PROFILE_MAX_STRING));
	for (size_t i = 0; i < size; i++)
		copy[i] = ((const uint8_t *)text)[i] ?: UINT8_MAX;
	copy[size] = 0;
	profile->scratch.count = 0;
	text_append_inert(&profile->scratch, (const char *)copy, PROFILE_MAX_STRING);
	return interner_add(&profile->strings, profile->scratch.items, profile->scratch.count);
}

uint32_t profile_add_string(struct profile *profile, const char *text)
{
	return profile_add_bytes(profile, text, strlen(text));
}

uint32_t profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping)
{
	return interner_add(&profile->mappings, mapping, sizeof(*mapping));
}

uint32_t profile_add_function(struct profile *profile, const char *name, const char *symbol,
			      const char *file, uint32_t start_line)
{
	struct profile_function function = { .start_line = start_line };

	function.name = profile_add_string(profile, name);
	function.symbol = profile_add_string(profile, symbol);
	function.file = profile_add_string(profile, file);
	return interner_add(&profile->functions, &function, sizeof(function));
}

uint32_t profile_copy_function(struct profile *profile, const struct interner *strings,
			       struct profile_function function)
{
	function.name = interner_copy(&profile->strings, strings, function.name);
	function.symbol = interner_copy(&profile->strings, strings, function.symbol);
	function.file = interner_copy(&profile->strings, strings, function.file);
	return interner_add(&profile->functions, &function, sizeof(function));
}

uint32_t profile_add_lines(struct profile *profile, const struct profile_line *lines, size_t count)
{
	profile->line_count += count;
	return interner_add(&profile->line_sets, lines, count * sizeof(*lines));
}

uint32_t profile_add_name(struct profile *profile, const char *name)
{
	struct profile_line line = { profile_add_function(profile, name, name, "", 0), 0 };

	return profile_add_lines(profile, &line, 1);
}

uint32_t profile_add_labels(struct profile *profile, const struct profile_label *labels,
			    size_t count)
{
	return interner_add(&profile->label_sets, labels, count * sizeof(*labels));
}

uint32_t profile_add_location(struct profile *profile, struct profile_location location)
{
	vector_push(&profile->locations, location);
	return profile->locations.count - 1;
}

struct profile_type profile_type(struct profile *profile, const char *name, const char *unit)
{
	uint32_t first = profile_add_string(profile, name);

	return (struct profile_type){ first, profile_add_string(profile, unit) };
}

uint32_t profile_add_sample(struct profile *profile, uint32_t labels, const uint32_t *locations,
			    size_t depth, const int64_t *values)
{
	uint32_t number;
	size_t first;

	profile->scratch.count = 0;
	buffer_append(&profile->scratch, &labels, sizeof(labels));
	buffer_append(&profile->scratch, locations, depth * sizeof(*locations));
	number = interner_add(&profile->samples, profile->scratch.items, profile->scratch.count);
	first = profile->type_count * number;
	for (size_t i = 0; i < profile->type_count; i++) {
		if (first + i >= profile->values.count)
			vector_push(&profile->values, values[i]);
		else
			profile->values.items[first + i] += values[i];
	}
	return number;
}

void profile_add_moment(struct profile *profile, uint32_t sample, uint64_t time, uint64_t spread,
			const int64_t *values)
{
	struct profile_moment moment = { .time = time, .sample = sample, .share = 0 };

	profile->scratch.count = 0;
	buffer_append(&profile->scratch, &spread, sizeof(spread));
	buffer_append(&profile->scratch, values, profile->type_count * sizeof(*values));
	moment.share =
		interner_add(&profile->shares, profile->scratch.items, profile->scratch.count);
	vector_push(&profile->moments, moment);
}

int64_t *profile_untimed_values(const struct profile *profile)
{
	int64_t *values = xmemdup(profile->values.items, profile->values.count * sizeof(*values));

	vector_foreach(moment, &profile->moments)
		for (size_t i = 0; i < profile->type_count; i++)
			values[moment->sample * profile->type_count + i] -=
				profile_share(profile, moment)->values[i];
	return values;
}

uint32_t profile_find_type(const struct profile *profile, const char *name)
{
	for (uint32_t i = 0; i < profile->type_count; i++)
		if (text_equal(profile_string(profile, profile->types[i].name), name))
			return i;
	return PROFILE_NONE;
}

bool profile_has_negative(const struct profile *profile, size_t type)
{
	for (size_t i = type; i < profile->values.count; i += profile->type_count)
		if (profile->values.items[i] < 0)
			return true;
	return false;
}

bool profile_is_difference(const struct profile *profile)
{
	for (size_t type = 0; type < profile->type_count; type++)
		if (profile_has_negative(profile, type))
			return true;
	return false;
}

struct profile_sample profile_sample(const struct profile *profile, uint32_t number)
{
	const uint32_t *words = interner_get(&profile->samples, number);

	return (struct profile_sample){
		.locations = words + 1,
		.depth = interner_size(&profile->samples, number) / sizeof(*words) - 1,
		.labels = interner_get(&profile->label_sets, words[0]),
		.label_count = interner_size(&profile->label_sets, words[0]) /
			       sizeof(struct profile_label),
		.label_set = words[0],
		.values = profile->values.items + number * profile->type_count,
	};
}

const struct profile_label *profile_label(const struct profile *profile,
					  const struct profile_sample *sample, const char *key)
{
	for (size_t i = 0; i < sample->label_count; i++)
		if (text_equal(profile_string(profile, sample->labels[i].key), key))
			return &sample->labels[i];
	return NULL;
}

int64_t profile_label_number(const struct profile *profile, const struct profile_sample *sample,
			     const char *key)
{
	const struct profile_label *label = profile_label(profile, sample, key);

	return label ? label->number : 0;
}

const char *profile_label_text(const struct profile *profile, const struct profile_sample *sample,
			       const char *key)
{
	const struct profile_label *label = profile_label(profile, sample, key);

	return profile_string(profile, label ? label->text : 0);
}

bool profile_label_format(const struct profile *profile, const struct profile_sample *sample,
			  const char *key, struct buffer *out)
{
	const struct profile_label *label = profile_label(profile, sample, key);

	if (label && label->text)
		buffer_append_string(out, profile_string(profile, label->text));
	else if (label)
		buffer_printf(out, "%ld", label->number);
	return label;
}

struct profile_lines profile_line_set(const struct profile *profile, uint32_t set)
{
	return (struct profile_lines){ interner_get(&profile->line_sets, set),
				       interner_size(&profile->line_sets, set) /
					       sizeof(struct profile_line) };
}

struct profile_lines profile_location_lines(const struct profile *profile, uint32_t location)
{
	return profile_line_set(profile, profile->locations.items[location].lines);
}

const struct profile_mapping *profile_location_mapping(const struct profile *profile,
						       uint32_t location)
{
	uint32_t mapping = profile->locations.items[location].mapping;

	return mapping == PROFILE_NONE ? NULL : interner_get(&profile->mappings, mapping);
}

size_t profile_memory(const struct profile *profile)
{
	return interner_memory(&profile->strings) + interner_memory(&profile->mappings) +
	       interner_memory(&profile->functions) + interner_memory(&profile->line_sets) +
	       2 * profile->line_count * sizeof(struct profile_line) +
	       interner_memory(&profile->label_sets) + interner_memory(&profile->samples) +
	       profile->values.count * sizeof(int64_t) + interner_memory(&profile->shares) +
	       profile->moments.count * sizeof(struct profile_moment) +
	       2 * profile->locations.count * sizeof(struct profile_location);
}

bool profile_has_label(const struct profile *profile, const char *key)
{
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (profile_label(profile, &sample, key))
			return true;
	}
	return false;
}

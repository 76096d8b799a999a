#include "proto/series.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define SERVICE_KEY "service_name"
#define OTHER_SERVICE "other"

/* The value of each key as a string's number, the service first. 0 stands for "other" there. */
struct series_key {
	uint32_t values[MAX_SERIES_LABELS];
};

struct member {
	uint32_t series;
	uint32_t sample;
};

struct splitter {
	const struct profile *profile;
	const struct series_plan *plan;
	struct interner keys;
	VECTOR(struct member) members;
};

struct part {
	struct profile *profile;
	struct interner frames;
	uint32_t *locations; /* by the whole profile's numbers: the part's, plus 1 */
	struct u32_vector stack;
};

const char *label_vector_find(const struct label_vector *labels, const char *key)
{
	vector_foreach(label, labels)
		if (text_equal(label->key, key))
			return label->value;
	return NULL;
}

static const char *key_name(const struct splitter *splitter, size_t index)
{
	return index ? splitter->plan->keys.items[index - 1] : SERVICE_KEY;
}

static size_t key_count(const struct splitter *splitter)
{
	return MIN(splitter->plan->keys.count + 1, MAX_SERIES_LABELS);
}

static uint32_t key_number(struct splitter *splitter, const struct series_key *key)
{
	return interner_add(&splitter->keys, key, key_count(splitter) * sizeof(uint32_t));
}

static void members_list(struct splitter *splitter)
{
	const struct profile *profile = splitter->profile;

	for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
		struct profile_sample sample = profile_sample(profile, number);
		struct series_key key = {};

		for (size_t i = 0; i < key_count(splitter); i++) {
			const char *name = key_name(splitter, i);
			const struct profile_label *label = profile_label(profile, &sample, name);

			if (label && !label_vector_find(&splitter->plan->fixed, name) &&
			    (i || !text_equal(profile_string(profile, label->text), OTHER_SERVICE)))
				key.values[i] = label->text;
		}
		vector_push(&splitter->members,
			    (struct member){ key_number(splitter, &key), number });
	}
}

/* Keeps the @limit heaviest services, or series; the rest keep only their first @kept values. */
static void members_cap(struct splitter *splitter, size_t limit, size_t kept)
{
	const struct profile *profile = splitter->profile;
	_cleanup_(vector_freep) struct u64_vector weights = {};
	_cleanup_(vector_freep) struct u32_vector order = {};

	vector_foreach(member, &splitter->members) {
		const uint32_t *values = interner_get(&splitter->keys, member->series);

		*u64_vector_at(&weights, kept ? member->series : values[0]) +=
			profile_sample(profile, member->sample).values[profile->default_type];
	}
	u64_vector_rank(&weights, &order);
	for (size_t i = limit; i < order.count; i++)
		*u64_vector_at(&weights, order.items[i]) = 0;
	vector_foreach(member, &splitter->members) {
		const uint32_t *values = interner_get(&splitter->keys, member->series);

		if (!*u64_vector_at(&weights, kept ? member->series : values[0]))
			member->series = key_number(
				splitter, &(struct series_key){ { kept ? values[0] : 0 } });
	}
}

static int member_compare(const void *a, const void *b)
{
	const struct member *first = a, *second = b;

	return COMPARE(first->series, second->series) ?: COMPARE(first->sample, second->sample);
}

static struct profile_type type_copy(struct profile *to, const struct profile *from,
				     struct profile_type type)
{
	return profile_type(to, profile_string(from, type.name), profile_string(from, type.unit));
}

/* A backend keeps one profile for each time in a series, so parts are a millisecond apart. */
static void part_begin(struct part *part, const struct profile *whole, uint64_t number)
{
	struct profile *profile = profile_create();

	profile->types[0] = type_copy(profile, whole, whole->types[whole->default_type]);
	profile->type_count = 1;
	profile->period_type = type_copy(profile, whole, whole->period_type);
	profile->period = whole->period;
	profile->time = whole->time + number * MILLISECOND;
	profile->duration = whole->duration;
	*part = (struct part){ .profile = profile,
			       .locations = xcalloc(whole->locations.count, sizeof(uint32_t)) };
}

static void part_end(struct part *part)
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

static void part_add(struct part *part, const struct profile *whole, uint32_t number)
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
	profile_add_sample(part->profile, profile_add_labels(part->profile, NULL, 0),
			   part->stack.items, part->stack.count,
			   &sample.values[whole->default_type]);
}

static void labels_make(const struct splitter *splitter, uint32_t series,
			struct label_vector *labels)
{
	const uint32_t *values = interner_get(&splitter->keys, series);

	labels->count = 0;
	vector_foreach(label, &splitter->plan->fixed)
		vector_push(labels, *label);
	for (size_t i = 0; i < key_count(splitter); i++)
		if ((values[i] || !i) && !label_vector_find(labels, key_name(splitter, i)))
			vector_push(labels,
				    (struct label){ key_name(splitter, i),
						    values[i] ? profile_string(splitter->profile,
									       values[i]) :
								OTHER_SERVICE });
}

void series_split(const struct profile *profile, const struct series_plan *plan,
		  series_handler *handle, void *context)
{
	_cleanup_(vector_freep) struct label_vector labels = {};
	struct splitter splitter = { .profile = profile, .plan = plan };
	uint64_t parts = 0;

	members_list(&splitter);
	members_cap(&splitter, MAX_SERVICES, 0);
	members_cap(&splitter, MAX_SERIES, 1);
	vector_sort(&splitter.members, member_compare);

	for (size_t next = 0; next < splitter.members.count;) {
		const struct member *members = splitter.members.items;
		uint32_t series = members[next].series;
		struct part part;

		part_begin(&part, profile, parts++);
		do
			part_add(&part, profile, members[next++].sample);
		while (next < splitter.members.count && members[next].series == series &&
		       profile_sample_count(part.profile) < PART_MAX_SAMPLES &&
		       profile_memory(part.profile) < PART_MAX_SIZE);
		labels_make(&splitter, series, &labels);
		handle(&labels, part.profile, context);
		part_end(&part);
		if (next < splitter.members.count && members[next].series != series)
			parts = 0;
	}
	interner_deinit(&splitter.keys);
	vector_free(&splitter.members);
}

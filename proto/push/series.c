#include "proto/push/series.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* pprof shows no comment that starts with #. */
#define KEYS_COMMENT "#series"

/* The value of each key as a string's number, the service first. 0 stands for "other" there. */
struct series_key {
	uint32_t values[MAX_SERIES_LABELS];
};

struct member {
	uint32_t series;
	uint32_t sample;
	uint32_t place;
};

struct splitter {
	const struct profile *profile;
	const struct series_plan *plan;
	series_handler *handle;
	void *context;
	char *comment;
	struct string_vector names; /* of the keys, the service first */
	struct series_key common;   /* the values of those keys that have only one */
	struct interner keys;
	VECTOR(struct member) members;
	struct ranges done; /* of members */
	struct label_vector labels;
	size_t part_size; /* of the series that is being split */
};

void series_keys_note(struct profile *profile, const struct string_vector *keys)
{
	_cleanup_(vector_freep) struct buffer text = {};

	buffer_append_string(&text, KEYS_COMMENT);
	vector_foreach(key, keys)
		buffer_printf(&text, " %s", *key);
	vector_push(&profile->comments, profile_add_string(profile, buffer_string(&text)));
}

static void names_list(struct splitter *splitter)
{
	char *rest;

	vector_foreach(comment, &splitter->profile->comments) {
		const char *keys =
			text_after(profile_string(splitter->profile, *comment), KEYS_COMMENT " ");

		if (keys && !splitter->comment)
			splitter->comment = xstrdup(keys);
	}
	vector_push(&splitter->names, SERVICE_KEY);
	rest = splitter->comment;
	for (const char *name;
	     splitter->names.count < MAX_SERIES_LABELS && (name = strsep(&rest, " "));)
		if (!string_vector_has(&splitter->names, name))
			vector_push(&splitter->names, name);
}

static uint32_t key_number(struct splitter *splitter, const struct series_key *key)
{
	return interner_add(&splitter->keys, key, splitter->names.count * sizeof(uint32_t));
}

static const struct profile_label *label_find(const struct profile *profile,
					      const struct profile_sample *sample, const char *name)
{
	for (size_t i = 0; i < sample->label_count; i++)
		if (label_names_match(profile_string(profile, sample->labels[i].key), name))
			return &sample->labels[i];
	return NULL;
}

static void members_list(struct splitter *splitter)
{
	const struct profile *profile = splitter->profile;
	bool varies[MAX_SERIES_LABELS] = {};

	for (uint32_t number = 0; number < profile_sample_count(profile); number++) {
		struct profile_sample sample = profile_sample(profile, number);
		struct series_key key = {};

		for (size_t i = 0; i < splitter->names.count; i++) {
			const struct profile_label *label =
				label_find(profile, &sample, splitter->names.items[i]);

			if (label &&
			    (i || !text_equal(profile_string(profile, label->text), OTHER_SERVICE)))
				key.values[i] = label->text;
			varies[i] |= number && key.values[i] != splitter->common.values[i];
			splitter->common.values[i] = varies[i] ? 0 : key.values[i];
		}
		vector_push(
			&splitter->members,
			(struct member){ .series = key_number(splitter, &key), .sample = number });
	}
}

/* Keeps the @limit heaviest services, or series. The rest keep @kept values and common ones. */
static void members_cap(struct splitter *splitter, size_t limit, size_t kept)
{
	const struct profile *profile = splitter->profile;
	_cleanup_(vector_freep) struct u64_vector weights = {};
	_cleanup_(vector_freep) struct u32_vector order = {};

	vector_foreach(member, &splitter->members) {
		const uint32_t *values = interner_get(&splitter->keys, member->series);
		int64_t value =
			profile_sample(profile, member->sample).values[profile->default_type];

		/* At least 1: a heap's sample may be 0, which marks what is past the limit. */
		*u64_vector_at(&weights, kept ? member->series : values[0]) += MAX(value, 1);
	}
	u64_vector_rank(&weights, &order);
	for (size_t i = limit; i < order.count; i++)
		*u64_vector_at(&weights, order.items[i]) = 0;
	vector_foreach(member, &splitter->members) {
		const uint32_t *values = interner_get(&splitter->keys, member->series);
		struct series_key key = splitter->common;

		key.values[0] = kept ? values[0] : 0;
		if (!*u64_vector_at(&weights, kept ? member->series : values[0]))
			member->series = key_number(splitter, &key);
	}
}

static int member_compare(const void *a, const void *b)
{
	const struct member *first = a, *second = b;

	return COMPARE(first->series, second->series)	    ?:
		       COMPARE(first->place, second->place) ?:
							      COMPARE(first->sample, second->sample);
}

/* The series that @series is pushed as: without the labels that are transient, set or too many. */
static uint32_t series_reduce(struct splitter *splitter, uint32_t series)
{
	const struct series_plan *plan = splitter->plan;
	size_t count = plan->labels.count + !label_vector_find(&plan->labels, SERVICE_KEY);
	struct series_key key = {};

	memcpy(key.values, interner_get(&splitter->keys, series),
	       splitter->names.count * sizeof(uint32_t));
	for (size_t i = 0; i < splitter->names.count; i++) {
		struct label label = { splitter->names.items[i],
				       profile_string(splitter->profile, key.values[i]) };

		if (label_vector_find(&plan->labels, label.key) || label_is_transient(&label) ||
		    (i && key.values[i] && plan->max_labels && ++count > plan->max_labels))
			key.values[i] = 0;
	}
	return key_number(splitter, &key);
}

/* Gives each member its place, and then brings together those that are pushed as one series. */
static void members_order(struct splitter *splitter)
{
	uint32_t series = PROFILE_NONE, reduced = 0, count = 0;

	vector_sort(&splitter->members, member_compare);
	vector_foreach(member, &splitter->members) {
		if (member->series != series)
			reduced = series_reduce(splitter, series = member->series);
		member->series = reduced;
		member->place = count++;
	}
	vector_sort(&splitter->members, member_compare);
	for (size_t i = 0; i < count && splitter->plan->done.count; i++)
		if (ranges_overlap(&splitter->plan->done,
				   range_of_one(splitter->members.items[i].place)))
			ranges_add(&splitter->done, range_of_one(i));
}

static void label_offer(struct splitter *splitter, struct label label, bool on_samples)
{
	const struct series_plan *plan = splitter->plan;

	if (on_samples ==
	    (plan->merges || (plan->goes_on_samples && plan->goes_on_samples(&label))))
		label_vector_set(&splitter->labels, label.key, label.value);
}

/* Lists the series' labels that go on its samples if @on_samples is set, and else the others. */
static const struct label_vector *labels_list(struct splitter *splitter, uint32_t series,
					      bool on_samples)
{
	const uint32_t *values = interner_get(&splitter->keys, series);

	splitter->labels.count = 0;
	for (size_t i = 0; i < splitter->names.count; i++) {
		struct label label = { splitter->names.items[i],
				       values[i] ? profile_string(splitter->profile, values[i]) :
						   OTHER_SERVICE };

		if (values[i] || !i)
			label_offer(splitter, label, on_samples);
	}
	vector_foreach(label, &splitter->plan->labels)
		label_offer(splitter, *label, on_samples);
	return &splitter->labels;
}

/* Returns false if these members do not fit in one part. */
static bool part_try(struct splitter *splitter, struct range range, uint64_t delay)
{
	const struct member *members = splitter->members.items;
	_cleanup_(vector_freep) struct ranges places = {};
	_cleanup_(part_end) struct part part;

	part_begin(&part, splitter->profile, delay);
	if (!string_vector_has(&splitter->names, SPAN_KEY) &&
	    !string_vector_has(&splitter->names, TRACE_KEY))
		part.span_labels = splitter->plan->span_labels;
	for (uint64_t i = range.first; i < range.end; i++) {
		if (i == range.first || members[i].series != members[i - 1].series)
			part_set_labels(&part, labels_list(splitter, members[i].series, true));
		part_add(&part, splitter->profile, members[i].sample);
		ranges_add(&places, range_of_one(members[i].place));
		if (range_length(range) > 1 &&
		    (profile_sample_count(part.profile) > PART_MAX_SAMPLES ||
		     profile_memory(part.profile) > splitter->part_size))
			return false;
	}
	splitter->handle(
		&(struct series_part){
			.labels = labels_list(splitter, members[range.first].series, false),
			.profile = part.profile,
			.places = places },
		splitter->context);
	return true;
}

/*
 * A backend keeps one profile for each time in a series, so parts must differ in time. With
 * halving, the delay follows from where a part starts, and holds however the rest is split on
 * another try.
 */
static void range_split(struct splitter *splitter, struct range range, uint64_t delay,
			uint64_t step)
{
	uint64_t done = ranges_overlap(&splitter->done, range);
	uint64_t middle = range.first + range_length(range) / 2;

	if (done == range_length(range) || (!done && part_try(splitter, range, delay)))
		return;
	range_split(splitter, (struct range){ range.first, middle }, delay, 2 * step);
	range_split(splitter, (struct range){ middle, range.end }, delay + step, 2 * step);
}

void series_split(const struct profile *profile, const struct series_plan *plan,
		  series_handler *handle, void *context)
{
	struct splitter splitter = {
		.profile = profile, .plan = plan, .handle = handle, .context = context
	};

	names_list(&splitter);
	members_list(&splitter);
	members_cap(&splitter, MAX_SERVICES, 0);
	members_cap(&splitter, MAX_SERIES, 1);
	members_order(&splitter);

	for (struct range range = {}; range.first < splitter.members.count;
	     range.first = range.end) {
		const struct member *members = splitter.members.items;

		while (range.end < splitter.members.count &&
		       (plan->merges || members[range.end].series == members[range.first].series))
			range.end++;
		splitter.part_size =
			plan->part_size ?
				plan->part_size(
					labels_list(&splitter, members[range.first].series, false),
					context) :
				PART_MAX_SIZE;
		range_split(&splitter, range, 0, MILLISECOND);
	}
	free(splitter.comment);
	vector_free(&splitter.names);
	interner_deinit(&splitter.keys);
	vector_free(&splitter.members);
	vector_free(&splitter.done);
	vector_free(&splitter.labels);
}

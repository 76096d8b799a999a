#include "base/text.h"
#include "proto/formats/pprof.h"
#include "proto/formats/read.h"
#include "proto/push/series.h"
#include "tests/support/unit.h"

struct totals {
	struct interner identities; /* of labels and time together */
	struct interner services;
	int64_t sum, other;
	size_t parts, deepest;
	struct ranges done;
	uint64_t seed; /* if not 0, about half the parts do not arrive */
};

static struct profile *profile_make(uint32_t functions)
{
	struct profile *profile = profile_create();

	profile->types[0] = profile->period_type = profile_type(profile, "cpu", "nanoseconds");
	profile->type_count = 1;
	for (uint32_t i = 0; i < functions; i++) {
		_cleanup_(freep) char *name = xasprintf("f%u", i);

		profile_add_location(profile,
				     (struct profile_location){ i, PROFILE_NONE,
								profile_add_name(profile, name) });
	}
	return profile;
}

static void sample_add(struct profile *profile, int service, const uint32_t *stack, size_t depth,
		       int64_t value)
{
	_cleanup_(freep) char *name = xasprintf("s%d", service);
	struct profile_label label = { profile_add_string(profile, "service_name"), 0, 0 };

	label.text = profile_add_string(profile, name);
	profile_add_sample(profile, profile_add_labels(profile, &label, 1), stack, depth, &value);
}

static const char *location_name(const struct profile *profile, uint32_t location)
{
	uint32_t function = profile_location_lines(profile, location).items[0].function;

	return profile_string(profile, profile_function(profile, function)->name);
}

static void part_count(const struct series_part *made, void *context)
{
	const struct profile *part = made->profile;
	const char *service = label_vector_find(made->labels, "service_name");
	_cleanup_(freep) char *identity = xasprintf("%s %lu", service, part->time / 1000000);
	struct totals *totals = context;

	if (totals->seed && random_below(&totals->seed, 2))
		return;
	vector_foreach(range, &made->places) {
		assert_int_equal(ranges_overlap(&totals->done, *range), 0);
		ranges_add(&totals->done, *range);
	}
	assert_int_equal(interner_add_string(&totals->identities, identity), totals->parts++);
	interner_add_string(&totals->services, service);
	assert_in_range(profile_sample_count(part), 1, PART_MAX_SAMPLES);
	assert_in_range(profile_memory(part), 0, MIB);
	for (uint32_t i = 0; i < profile_sample_count(part); i++) {
		struct profile_sample sample = profile_sample(part, i);

		totals->sum += sample.values[0];
		totals->other += text_equal(service, "other") ? sample.values[0] : 0;
		totals->deepest = MAX(totals->deepest, sample.depth);
		if (sample.depth < PART_MAX_DEPTH)
			continue;
		assert_string_equal(location_name(part, sample.locations[0]), "f0");
		assert_string_equal(location_name(part, sample.locations[500]), FRAMES_LEFT_OUT);
		assert_string_equal(location_name(part, sample.locations[999]), "f2999");
	}
}

static void totals_end(struct totals *totals, size_t services)
{
	assert_int_equal(interner_count(&totals->services), services);
	interner_deinit(&totals->identities);
	interner_deinit(&totals->services);
	vector_free(&totals->done);
}

static struct totals split(const struct profile *profile, size_t services)
{
	struct totals totals = {};

	series_split(profile, &(struct series_plan){}, part_count, &totals);
	totals_end(&totals, services);
	return totals;
}

static size_t any_size(const struct label_vector *labels, void *totals)
{
	(void)labels;
	return random_below(&((struct totals *)totals)->seed, 30 * KIB);
}

TEST(tries_with_any_limits_send_each_sample_once_and_no_time_twice)
{
	_cleanup_(profile_destroyp) struct profile *profile = profile_make(100);
	struct totals totals = { .seed = 1 };

	for (uint32_t i = 0; i < 3000; i++)
		sample_add(profile, (int)(i % 3), (uint32_t[]){ i % 100, i / 100 }, 2, i + 1);
	for (int try = 0; ranges_overlap(&totals.done, (struct range){ 0, 3000 }) < 3000; try++) {
		struct series_plan plan = { .part_size = any_size };

		assert_in_range(try, 0, 100);
		vector_foreach(range, &totals.done)
			ranges_add(&plan.done, *range);
		series_split(profile, &plan, part_count, &totals);
		vector_free(&plan.done);
	}
	assert_int_equal(totals.sum, 3000 * 3001 / 2);
	assert_true(totals.parts > 10);
	totals_end(&totals, 3);
}

TEST(a_large_series_is_split_with_nothing_lost)
{
	_cleanup_(profile_destroyp) struct profile *profile = profile_make(300);
	struct totals totals;

	for (uint32_t i = 0; i < 50000; i++)
		sample_add(profile, 1, (uint32_t[]){ i % 300, i / 300 }, 2, 7);
	totals = split(profile, 1);
	assert_true(totals.parts >= 4);
	assert_int_equal(totals.sum, 350000);
}

TEST(a_window_of_any_size_is_read_back_whole)
{
	for (uint32_t count = 90; count <= 90000; count *= 1000) {
		_cleanup_(profile_destroyp) struct profile *profile = profile_make(300);
		_cleanup_(profile_destroyp) struct profile *again = NULL;
		_cleanup_(vector_freep) struct buffer bytes = {};

		for (uint32_t i = 0; i < count; i++)
			sample_add(profile, 1, (uint32_t[]){ i % 300, i / 300 }, 2, i + 1);
		assert_true(count < 100 || profile_memory(profile) > 4 * MIB);
		bytes = pprof_encode(profile);
		assert_int_equal(pprof_read(&bytes, 64 * MIB, &again), 0);
		assert_int_equal(again->values.count, count);
		assert_memory_equal(again->values.items, profile->values.items,
				    count * sizeof(int64_t));
		assert_string_equal(location_name(again, profile_sample(again, 77).locations[0]),
				    "f77");
	}
}

TEST(the_smallest_services_become_other)
{
	_cleanup_(profile_destroyp) struct profile *profile = profile_make(1);
	struct totals totals;

	for (int i = 1; i <= MAX_SERVICES + 10; i++)
		sample_add(profile, i, &(uint32_t){ 0 }, 1, i);
	totals = split(profile, MAX_SERVICES + 1);
	assert_int_equal(totals.other, 55);
	assert_int_equal(totals.sum, (MAX_SERVICES + 10) * (MAX_SERVICES + 11) / 2);
}

TEST(a_deep_stack_keeps_both_ends)
{
	_cleanup_(profile_destroyp) struct profile *profile = profile_make(3000);
	uint32_t stack[3000];

	for (uint32_t i = 0; i < 3000; i++)
		stack[i] = i;
	sample_add(profile, 1, stack, 3000, 1);
	assert_int_equal(split(profile, 1).deepest, PART_MAX_DEPTH);
}

static void part_describe(const struct series_part *part, void *out)
{
	_cleanup_(vector_freep) struct buffer bytes = pprof_encode(part->profile);

	buffer_append_string(out, label_vector_find(part->labels, "service_name"));
	buffer_append(out, part->places.items, part->places.count * sizeof(struct range));
	buffer_append(out, bytes.items, bytes.count);
}

/* The first try has the window from memory, and any later one from its file. Weights tie. */
TEST(a_window_has_the_same_parts_before_and_after_it_is_stored)
{
	_cleanup_(profile_destroyp) struct profile *fresh = profile_make(100), *stored = NULL;
	_cleanup_(vector_freep) struct buffer file = {}, before = {}, after = {};
	uint64_t seed = 7;

	for (uint32_t i = 0; i < 3000; i++)
		sample_add(fresh, (int)random_below(&seed, 2UL * MAX_SERVICES),
			   (uint32_t[]){ random_below(&seed, 100), i % 7 }, 2, 1);
	file = pprof_encode(fresh);
	assert_int_equal(pprof_read(&file, GIB, &stored), 0);
	series_split(fresh, &(struct series_plan){}, part_describe, &before);
	series_split(stored, &(struct series_plan){}, part_describe, &after);
	assert_true(before.count > 100UL * MAX_SERVICES && before.count == after.count);
	assert_memory_equal(before.items, after.items, before.count);
}

RUN_TESTS(T(a_window_has_the_same_parts_before_and_after_it_is_stored),
	  T(tries_with_any_limits_send_each_sample_once_and_no_time_twice),
	  T(a_large_series_is_split_with_nothing_lost), T(a_window_of_any_size_is_read_back_whole),
	  T(the_smallest_services_become_other), T(a_deep_stack_keeps_both_ends))

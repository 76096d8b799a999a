#include "proto/profile/merge.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/kinds.h"
#include "proto/profile/oom_kills.h"
#include "proto/profile/quantity.h"

/* In the table of label sets, for one that the selector rejects. */
#define NOT_CHOSEN UINT32_MAX

/* What a view takes for each frame of a distinct stack, at the most. */
#define FRAME_SIZE 4

enum key_use {
	KEY_UNSEEN,
	KEY_KEPT,
	KEY_DROPPED,
	KEY_KEPT_IF_RESIDENT, /* as RESIDENT_PID_KEY */
};

/* The state of merging one profile. Only what the chosen samples use is copied. */
struct import {
	struct merge *merge;
	struct profile *to;
	const struct profile *from;
	bool is_base;
	struct frame_copy frames;

	/* By the numbers of @from: those of @to plus 1, or 0. */
	uint32_t *label_sets, *samples;
	uint32_t types[PROFILE_MAX_TYPES]; /* by the numbers of @to: those of @from */
	int64_t factors[PROFILE_MAX_TYPES];

	uint8_t *key_uses; /* by the strings of @from */
	struct u32_vector stack;
	VECTOR(struct profile_label) labels;
};

static void import_init(struct import *import)
{
	const struct profile *from = import->from;

	import->frames = (struct frame_copy){ .from = from,
					      .to = import->to,
					      .known = &import->merge->locations,
					      .detail = import->merge->settings.detail };
	frame_copy_init(&import->frames);
	import->label_sets = xcalloc(interner_count(&from->label_sets), sizeof(uint32_t));
	import->key_uses = xcalloc(interner_count(&from->strings), 1);
	import->samples = xcalloc(profile_sample_count(from), sizeof(uint32_t));
}

static void import_deinit(struct import *import)
{
	frame_copy_deinit(&import->frames);
	free(import->label_sets);
	free(import->samples);
	free(import->key_uses);
	vector_free(&import->stack);
	vector_free(&import->labels);
}

static enum key_use key_use_find(const struct string_vector *keys, const char *key)
{
	if (!keys || string_vector_has(keys, key))
		return KEY_KEPT;
	return text_equal(key, "pid") && string_vector_has(keys, RESIDENT_PID_KEY) ?
		       KEY_KEPT_IF_RESIDENT :
		       KEY_DROPPED;
}

/* The key's string in the merged profile, or PROFILE_NONE if the label is dropped. */
static uint32_t key_copy(struct import *import, const struct profile_sample *sample, uint32_t key)
{
	uint8_t *use = &import->key_uses[key];

	if (*use == KEY_UNSEEN)
		*use = key_use_find(import->merge->settings.keys,
				    profile_string(import->from, key));
	if (*use == KEY_KEPT)
		return frame_copy_string(&import->frames, key);
	if (*use == KEY_KEPT_IF_RESIDENT && profile_label(import->from, sample, RESIDENT_KEY))
		return profile_add_string(import->to, RESIDENT_PID_KEY);
	return PROFILE_NONE;
}

static uint32_t labels_copy(struct import *import, const struct profile_sample *sample)
{
	const struct selector *selector = import->merge->settings.selector;
	struct profile *to = import->to;

	if (selector && !selector_matches(selector, import->from, sample))
		return NOT_CHOSEN;
	import->labels.count = 0;
	for (const struct profile_label *label = sample->labels;
	     label < sample->labels + sample->label_count; label++) {
		uint32_t key = key_copy(import, sample, label->key);

		if (key == PROFILE_NONE)
			continue;
		vector_push(&import->labels,
			    (struct profile_label){
				    .key = key,
				    .text = frame_copy_string(&import->frames, label->text),
				    .number = label->number });
	}
	if (import->is_base) {
		uint32_t key = profile_add_string(to, PROFILE_BASE_KEY);

		vector_push(&import->labels,
			    (struct profile_label){ .key = key,
						    .text = profile_add_string(to, "true"),
						    .number = 0 });
	}
	return 1 + profile_add_labels(to, import->labels.items, import->labels.count);
}

/* Returns false if a value overflows. */
static bool values_convert(const struct import *import, const int64_t *values, int64_t *ret)
{
	for (size_t i = 0; i < import->to->type_count; i++)
		if (__builtin_mul_overflow(values[import->types[i]], import->factors[i], &ret[i]))
			return false;
	return true;
}

size_t merge_memory(const struct merge *merge)
{
	return profile_memory(merge->profile) + interner_memory(&merge->locations) +
	       merge->frames * FRAME_SIZE;
}

static bool is_dropped(const struct import *import, const struct profile_sample *sample)
{
	for (size_t i = 0; import->merge->settings.drops_empty && i < import->from->type_count; i++)
		if (sample->values[i])
			return false;
	return import->merge->settings.drops_empty;
}

static void samples_choose(struct import *import)
{
	for (uint32_t i = 0; i < profile_sample_count(import->from); i++) {
		struct profile_sample sample = profile_sample(import->from, i);
		uint32_t *labels = &import->label_sets[sample.label_set];

		if (is_dropped(import, &sample))
			continue;
		*labels = *labels ?: labels_copy(import, &sample);
		if (*labels != NOT_CHOSEN)
			frame_copy_want(&import->frames, sample.locations, sample.depth);
	}
	frame_copy_run(&import->frames);
}

static int sample_copy(struct import *import, uint32_t number)
{
	struct profile_sample sample = profile_sample(import->from, number);
	uint32_t labels = import->label_sets[sample.label_set], *stack;
	uint32_t known = profile_sample_count(import->to);
	struct merge *merge = import->merge;
	int64_t values[PROFILE_MAX_TYPES] = {};

	if (labels == NOT_CHOSEN || is_dropped(import, &sample))
		return 0;
	if (!values_convert(import, sample.values, values))
		return -EOVERFLOW;
	for (size_t i = 0; i < import->to->type_count; i++)
		if (!profile_sum_add(&merge->sums[i], values[i]))
			return -EOVERFLOW;
	vector_reserve(&import->stack, sample.depth);
	stack = import->stack.items;
	for (size_t i = 0; i < sample.depth; i++)
		stack[i] = import->frames.locations.numbers[sample.locations[i]];
	import->samples[number] =
		1 + profile_add_sample(import->to, labels - 1, stack, sample.depth, values);
	if (import->samples[number] <= known)
		return 0;
	for (size_t i = 0; i < sample.depth; i++)
		merge->frames += profile_location_lines(import->to, stack[i]).count;
	return merge_memory(merge) > merge->settings.limit ? -EFBIG : 0;
}

static int moment_copy(struct import *import, uint32_t sample, uint64_t time, uint64_t spread,
		       const int64_t *original)
{
	int64_t values[PROFILE_MAX_TYPES] = {};
	bool has_any = false;

	if (!import->samples[sample])
		return 0;
	if (!values_convert(import, original, values))
		return -EOVERFLOW;
	for (size_t i = 0; i < import->to->type_count; i++)
		has_any |= values[i] != 0;
	if (has_any)
		profile_add_moment(import->to, import->samples[sample] - 1, time, spread, values);
	return merge_memory(import->merge) > import->merge->settings.limit ? -EFBIG : 0;
}

static int moments_copy(struct import *import)
{
	const struct profile *from = import->from;
	_cleanup_(freep) int64_t *rest = NULL;
	int err = 0;

	for (size_t i = 0; !err && i < from->moments.count; i++) {
		const struct profile_moment *moment = &from->moments.items[i];
		const struct profile_share *share = profile_share(from, moment);

		err = moment_copy(import, moment->sample, moment->time, share->spread,
				  share->values);
	}
	if (!import->merge->settings.spreads || !from->time || !from->duration)
		return err;
	rest = profile_untimed_values(from);
	for (uint32_t i = 0; !err && i < profile_sample_count(from); i++)
		err = moment_copy(import, i, from->time, profile_end(from) - from->time,
				  rest + i * from->type_count);
	return err;
}

static int64_t type_factor(const struct profile *profile, struct profile_type type)
{
	return (int64_t)unit_nanoseconds(profile_string(profile, type.unit)) ?: 1;
}

static struct profile_type type_copy(struct profile *to, const struct profile *from,
				     struct profile_type type)
{
	const char *unit = profile_string(from, type.unit);

	return profile_type(to, profile_string(from, type.name),
			    unit_nanoseconds(unit) ? "nanoseconds" : unit);
}

static bool type_equal(struct profile_type a, struct profile_type b)
{
	return a.name == b.name && a.unit == b.unit;
}

static void merge_begin(struct merge *merge, const struct profile *first)
{
	struct profile *profile = merge->profile = profile_create();

	for (size_t i = 0; i < first->type_count; i++)
		profile->types[profile->type_count++] = type_copy(profile, first, first->types[i]);
	profile->default_type = first->default_type;
}

static int types_match(struct import *import)
{
	const struct profile *from = import->from;
	struct profile *to = import->to;
	uint32_t taken = 0;

	for (size_t i = 0; i < to->type_count; i++) {
		for (size_t j = 0; j < from->type_count && !import->factors[i]; j++) {
			if (taken >> j & 1 ||
			    !type_equal(to->types[i], type_copy(to, from, from->types[j])))
				continue;
			taken |= 1U << j;
			import->types[i] = j;
			import->factors[i] =
				type_factor(from, from->types[j]) * (import->is_base ? -1 : 1);
		}
		import->merge->lost_types |= (uint32_t)!import->factors[i] << i;
	}
	return (size_t)__builtin_popcount(import->merge->lost_types) < to->type_count ? 0 : -EDOM;
}

/* The shortest period is kept, since samples of a longer one can be shown as several of it. */
static void period_merge(struct merge *merge, const struct profile *from)
{
	struct profile *to = merge->profile;
	uint64_t period;

	if (__builtin_mul_overflow(from->period, type_factor(from, from->period_type), &period) ||
	    !period || period > PROFILE_MAX_SUM)
		return;
	if (!to->period)
		to->period_type = type_copy(to, from, from->period_type);
	if (type_equal(to->period_type, type_copy(to, from, from->period_type)))
		to->period = MIN(to->period ?: period, period);
}

static void span_widen(uint64_t *start, uint64_t *end, const struct profile *from)
{
	if (!from->time)
		return;
	*start = MIN(*start ?: from->time, from->time);
	*end = MAX(*end, profile_end(from));
}

static void header_copy(struct import *import)
{
	const struct profile *from = import->from;
	struct merge *merge = import->merge;
	struct profile *to = import->to;

	period_merge(merge, from);
	if (import->is_base) {
		span_widen(&merge->base_time, &merge->base_end, from);
		merge->base_duration = MIN(merge->base_duration + from->duration, PROFILE_MAX_SUM);
	} else {
		span_widen(&to->time, &to->end, from);
		to->duration = MIN(to->duration + from->duration, PROFILE_MAX_SUM);
	}
	/* Only the first input says which program is the main one, and has its comments kept. */
	if (interner_count(&to->mappings) || profile_sample_count(to) || to->comments.count)
		return;
	if (from->main_mapping < interner_count(&from->mappings))
		frame_copy_mapping(&import->frames, from->main_mapping);
	vector_foreach(comment, &from->comments)
		if (!shortfall_is_comment(profile_string(from, *comment)) &&
		    !oom_kill_is_comment(profile_string(from, *comment)))
			vector_push(&to->comments, frame_copy_string(&import->frames, *comment));
}

int merge_add(struct merge *merge, const struct profile *profile, bool is_base)
{
	_cleanup_(import_deinit) struct import import = { .merge = merge,
							  .from = profile,
							  .is_base = is_base };
	int err;

	if (!merge->profile)
		merge_begin(merge, profile);
	import.to = merge->profile;
	err = types_match(&import);
	if (err)
		return err;
	import_init(&import);
	header_copy(&import);
	if (!is_base)
		oom_kills_copy(profile, merge->settings.selector, merge->profile);
	merge->inputs++;
	merge->short_inputs += shortfall_add(&merge->shortfall, profile);
	samples_choose(&import);
	for (uint32_t i = 0; !err && i < profile_sample_count(profile); i++)
		err = sample_copy(&import, i);
	return err || !merge->settings.keeps_moments || is_base ? err : moments_copy(&import);
}

/* Rounding errors carry over to the next sample, so the totals come out equal. */
double merge_normalize(struct merge *merge)
{
	struct profile *profile = merge->profile;
	double factor = 1;

	for (size_t type = 0; type < profile->type_count; type++) {
		uint64_t sums[2] = {}, seen = 0, given = 0;

		for (size_t i = type; i < profile->values.count; i += profile->type_count)
			sums[profile->values.items[i] < 0] += magnitude(profile->values.items[i]);
		if (type == profile->default_type && sums[0] && sums[1])
			factor = (double)sums[0] / (double)sums[1];
		for (size_t i = type; sums[0] && sums[1] && i < profile->values.count;
		     i += profile->type_count) {
			int64_t *value = &profile->values.items[i];
			uint64_t due;

			if (*value >= 0)
				continue;
			seen += magnitude(*value);
			due = (uint64_t)((unsigned __int128)seen * sums[0] / sums[1]);
			*value = -(int64_t)(due - given);
			given = due;
		}
	}
	return factor;
}

/* Returns how many of the @count values are left. */
static size_t values_drop_lost(const struct merge *merge, int64_t *values, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (!(merge->lost_types >> i % merge->profile->type_count & 1))
			values[kept++] = values[i];
	return kept;
}

static void lost_types_drop(struct merge *merge)
{
	struct profile *profile = merge->profile;
	size_t kept = 0, wanted = profile->default_type;

	profile->values.count =
		values_drop_lost(merge, profile->values.items, profile->values.count);
	/* Nothing is looked up among the shares again, so they may change in place. */
	for (uint32_t i = 0; i < interner_count(&profile->shares); i++)
		values_drop_lost(
			merge, ((struct profile_share *)interner_get(&profile->shares, i))->values,
			profile->type_count);
	profile->default_type = 0;
	for (size_t i = 0; i < profile->type_count; i++) {
		if (merge->lost_types >> i & 1)
			continue;
		if (i <= wanted)
			profile->default_type = kept;
		profile->types[kept++] = profile->types[i];
	}
	profile->type_count = kept;
}

struct profile *merge_finish(struct merge *merge)
{
	if (merge->lost_types)
		lost_types_drop(merge);
	shortfall_note(merge->shortfall, merge->profile);
	interner_deinit(&merge->locations);
	return TAKE_PTR(merge->profile);
}

void merge_deinit(struct merge *merge)
{
	profile_destroy(TAKE_PTR(merge->profile));
	interner_deinit(&merge->locations);
}

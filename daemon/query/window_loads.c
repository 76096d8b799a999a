#include "daemon/query/window_loads.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/labels.h"
#include "proto/profile/oom_kills.h"
#include "proto/profile/summary.h"

struct loads {
	const struct load_query *query;
	struct profile *profile;
	uint64_t sums[PROFILE_MAX_TYPES];
	struct buffer name;
};

static void loads_deinit(struct loads *loads)
{
	profile_destroy(loads->profile);
	vector_free(&loads->name);
}

/* Adds @values under the name in @loads. Even zeros show that the daemon ran. */
static int values_add(struct loads *loads, const struct window_file *file, const int64_t *values,
		      bool is_chosen)
{
	struct profile *profile = loads->profile;
	struct profile_label label = { .key = profile_add_string(profile, loads->query->key),
				       .text = profile_add_string(profile,
								  buffer_string(&loads->name)) };
	struct profile_sample alone = { .labels = &label, .label_count = 1 };
	uint32_t sample;

	if (!is_chosen && !selector_matches(loads->query->selector, profile, &alone))
		return 0;
	for (size_t i = 0; i < profile->type_count; i++)
		if (!profile_sum_add(&loads->sums[i], values[i]))
			return -EOVERFLOW;
	sample = profile_add_sample(profile, profile_add_labels(profile, &label, label.text != 0),
				    &sample, 0, values);
	profile_add_moment(profile, sample, file->time, file->duration ?: 1, values);
	return profile_memory(profile) > loads->query->limit ? -EFBIG : 0;
}

static void loads_begin(struct loads *loads, const struct profile *window)
{
	struct profile *profile = loads->profile = profile_create();

	for (size_t i = 0; i < window->type_count; i++)
		profile->types[profile->type_count++] =
			profile_type(profile, profile_string(window, window->types[i].name),
				     profile_string(window, window->types[i].unit));
	profile->default_type = window->default_type;
	profile->period_type =
		profile_type(profile, profile_string(window, window->period_type.name),
			     profile_string(window, window->period_type.unit));
	profile->period = window->period;
}

static int window_add(struct loads *loads, int folder, const struct window_file *file)
{
	const struct load_query *query = loads->query;
	_cleanup_(profile_destroyp) struct profile *window = NULL;
	_cleanup_(interner_deinit) struct interner names = {};
	_cleanup_(vector_freep) struct u64_vector sums = {}, rows = {};
	int err = history_read(folder, file, query->limit, &window);
	size_t types;

	if (err)
		return err;
	if (!loads->profile)
		loads_begin(loads, window);
	types = loads->profile->type_count;
	if (window->type_count != types)
		return -EBADMSG;
	oom_kills_copy(window, query->selector, loads->profile);
	filter_apply(query->filter, window);
	for (uint32_t i = 0; i < profile_sample_count(window); i++) {
		struct profile_sample sample = profile_sample(window, i);
		uint64_t *row = u64_vector_at(&rows, sample.label_set);

		if (!*row) {
			loads->name.count = 0;
			profile_label_format(window, &sample, query->key, &loads->name);
			*row = !selector_matches(query->selector, window, &sample) ?
				       UINT64_MAX :
				       1 + interner_add_string(&names, buffer_string(&loads->name));
		}
		for (size_t type = 0; *row != UINT64_MAX && type < types; type++)
			*u64_vector_at(&sums, (*row - 1) * types + type) +=
				MAX(sample.values[type], 0);
	}
	for (uint32_t i = 0; !err && i < interner_count(&names); i++) {
		loads->name.count = 0;
		buffer_append_string(&loads->name, interner_get(&names, i));
		err = values_add(loads, file, (const int64_t *)u64_vector_at(&sums, i * types),
				 true);
	}
	return err;
}

static int summary_add(struct loads *loads, int folder, const struct window_file *file)
{
	_cleanup_(window_summary_deinit) struct window_summary summary = {};
	struct profile *profile = loads->profile;
	uint32_t counted = profile_find_type(profile, "samples");
	int err = history_summary(folder, file, loads->query->limit, &summary);
	struct cursor lines = cursor_over(summary.services.items, summary.services.count);
	uint64_t value;

	if (summary.kills.count)
		return window_add(loads, folder, file);
	while (!err && summary_next(&lines, &value, &loads->name)) {
		int64_t values[PROFILE_MAX_TYPES] = {};

		if (counted != PROFILE_NONE && profile->period)
			values[counted] =
				(int64_t)((value + profile->period / 2) / profile->period);
		values[profile->default_type] = (int64_t)value;
		err = values_add(loads, file, values, false);
	}
	return err;
}

static bool summaries_suffice(const struct load_query *query)
{
	vector_foreach(term, query->selector)
		if (!text_equal(term->key, SERVICE_KEY))
			return false;
	vector_foreach(choice, &query->selector->choices)
		if (!text_equal(choice->key, SERVICE_KEY))
			return false;
	return text_equal(query->key, SERVICE_KEY) && !query->needs_all_types &&
	       filter_is_empty(query->filter);
}

int window_loads_read(int folder, const struct window_files *files, const struct load_query *query,
		      struct profile **ret, size_t *damaged)
{
	_cleanup_(loads_deinit) struct loads loads = { .query = query };
	struct time_range extent = history_extent(files);
	bool takes_summaries = summaries_suffice(query);

	vector_foreach(file, files) {
		/* The first window is read whole, for its types. */
		int err = loads.profile && takes_summaries ? summary_add(&loads, folder, file) :
							     window_add(&loads, folder, file);

		loads.name.count = 0;
		err = err ?: values_add(&loads, file, (int64_t[PROFILE_MAX_TYPES]){}, true);
		if (err == -EACCES || err == -EFBIG || err == -EOVERFLOW)
			return err;
		*damaged += err && err != -ENOENT;
		if (!err)
			loads.profile->duration += file->duration;
	}
	if (loads.profile) {
		loads.profile->time = extent.since;
		loads.profile->end = extent.until;
	}
	*ret = TAKE_PTR(loads.profile);
	return 0;
}

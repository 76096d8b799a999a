#include "daemon/views/load.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/kinds.h"
#include "proto/profile/labels.h"

#define MAX_ROWS 32
#define SNAPSHOT_STEPS 200

static int step_compare(const void *a, const void *b)
{
	return COMPARE(((const struct load_step *)a)->start, ((const struct load_step *)b)->start);
}

static void steps_make(struct load *load, const struct profile *profile)
{
	bool has_instants = false;
	size_t kept = 0;

	load->start = profile->time ?: UINT64_MAX;
	load->end = profile->time ? profile_end(profile) : 0;
	vector_foreach(moment, &profile->moments) {
		struct load_step step = { moment->time, profile_share(profile, moment)->spread };

		step.length = MIN(step.length, UINT64_MAX / 2 - MIN(step.start, UINT64_MAX / 2));
		has_instants |= !step.length;
		load->start = MIN(load->start, step.start);
		load->end = MAX(load->end, step.start + step.length);
		if (step.length &&
		    (!load->steps.count || vector_last(&load->steps)->start != step.start))
			vector_push(&load->steps, step);
	}
	if (has_instants) {
		uint64_t length = MAX((load->end - load->start) / SNAPSHOT_STEPS, 1);

		for (load->steps.count = 0; load->steps.count < SNAPSHOT_STEPS; kept++)
			vector_push(&load->steps,
				    (struct load_step){ load->start + kept * length, length });
		return;
	}
	vector_sort(&load->steps, step_compare);
	vector_foreach(step, &load->steps)
		if (!kept || load->steps.items[kept - 1].start != step->start)
			load->steps.items[kept++] = *step;
	load->steps.count = kept;
}

/* Sets @rows, by label set, to the row of each. */
static void rows_make(struct load *load, const struct profile *profile, const char *key,
		      uint32_t *rows)
{
	_cleanup_(interner_deinit) struct interner names = {};
	_cleanup_(vector_freep) struct u64_vector totals = {}, places = {};
	_cleanup_(vector_freep) struct u32_vector order = {};
	_cleanup_(vector_freep) struct buffer name = {};

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		name.count = 0;
		profile_label_format(profile, &sample, key, &name);
		rows[sample.label_set] = interner_add_string(&names, buffer_string(&name));
		*u64_vector_at(&totals, rows[sample.label_set]) +=
			name.count && !text_equal(buffer_string(&name), OTHER_SERVICE) ?
				magnitude(sample.values[profile->default_type]) :
				0;
	}
	if (interner_count(&names))
		u64_vector_rank(&totals, &order);
	vector_foreach(number, &order) {
		*u64_vector_at(&places, *number) = load->rows.count;
		if (load->rows.count < MAX_ROWS && *u64_vector_at(&totals, *number))
			vector_push(&load->rows, (struct load_row){ .name = xstrdup(interner_get(
									    &names, *number)) });
	}
	vector_push(&load->rows, (struct load_row){});
	for (uint32_t i = 0; i < interner_count(&profile->label_sets); i++)
		rows[i] = *u64_vector_at(&places, rows[i]);
	vector_foreach(row, &load->rows)
		row->values = xcalloc(load->steps.count, sizeof(*row->values));
}

/* Shares @value out among the steps from @first on that begin before @end. */
static void spread(const struct load *load, double *values, size_t first, uint64_t end,
		   double value)
{
	size_t count = MAX(vector_upper_bound(&load->steps, start, end - 1), first + 1) - first;

	for (size_t i = first; i < first + count; i++)
		values[i] += value / (double)count;
}

void load_make(struct load *load, const struct profile *profile, const char *key)
{
	_cleanup_(freep) uint32_t *rows =
		xcalloc(interner_count(&profile->label_sets), sizeof(*rows));
	bool is_level = profile_shows_level(profile);

	*load = (struct load){ .weight = is_level ? 0 : noise_find(profile, 0).weights[SIDE_NOW] };
	steps_make(load, profile);
	rows_make(load, profile, key, rows);
	for (size_t i = 0; load->steps.count && i < profile->moments.count; i++) {
		const struct profile_moment *moment = &profile->moments.items[i];
		const struct profile_share *share = profile_share(profile, moment);
		struct load_row *row =
			&load->rows.items[rows[profile_sample(profile, moment->sample).label_set]];
		size_t first = MAX(vector_upper_bound(&load->steps, start, moment->time), 1) - 1;
		uint64_t length = load->steps.items[first].length;
		double value = (double)MAX(share->values[profile->default_type], 0) *
			       (is_level ? (double)MAX(share->spread, length) : 1);

		row->total += value;
		if (share->spread <= length)
			row->values[first] += value;
		else
			spread(load, row->values, first, moment->time + share->spread, value);
	}
}

void load_deinit(struct load *load)
{
	vector_foreach(row, &load->rows) {
		free(row->name);
		free(row->values);
	}
	vector_free(&load->rows);
	vector_free(&load->steps);
}

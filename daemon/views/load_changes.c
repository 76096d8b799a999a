/* Binary segmentation splits each row where that explains most. Slight steps are then undone. */
#include "daemon/views/load_changes.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#define MAX_SPLITS 64

/* The square of the standard deviations that a change needs. */
#define LIMIT 25

/* A change is at least this share of the higher of its two loads, and of the whole's mean load. */
#define LEAST_OWN_SHARE 0.2
#define LEAST_WHOLE_SHARE 0.01

/* The median of a squared normal variable. */
#define MEDIAN_SQUARE 0.455

struct series {
	const struct load *load;
	double *sums, *lengths; /* of the steps before each */
	double unrest;		/* the variance of a value per nanosecond, judged by neighbours */
	double least_change;
	struct u64_vector bounds;
};

static void series_deinit(struct series *series)
{
	free(series->sums);
	free(series->lengths);
	vector_free(&series->bounds);
}

static int double_compare(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

static double unrest_find(const struct load *load, const double *values)
{
	_cleanup_(vector_freep) VECTOR(double) squares = {};

	for (size_t i = 1; i < load->steps.count; i++) {
		double before = (double)load->steps.items[i - 1].length;
		double after = (double)load->steps.items[i].length;
		double change = values[i] / after - values[i - 1] / before;

		vector_push(&squares, change * change * before * after / (before + after));
	}
	vector_sort(&squares, double_compare);
	return squares.count ? squares.items[(squares.count - 1) / 2] / MEDIAN_SQUARE : 0;
}

static double rate_of(const struct series *series, size_t first, size_t end)
{
	return (series->sums[end] - series->sums[first]) /
	       (series->lengths[end] - series->lengths[first]);
}

/* Its size is the variance that it explains. */
static struct load_change change_at(const struct series *series, size_t first, size_t at,
				    size_t end)
{
	struct load_change change = { .first = first,
				      .at = at,
				      .end = end,
				      .before = rate_of(series, first, at),
				      .after = rate_of(series, at, end) };
	double before = series->lengths[at] - series->lengths[first];
	double after = series->lengths[end] - series->lengths[at];
	double step = change.after - change.before;

	change.size = step * step * before * after / (before + after);
	return change;
}

/* Sampling noise is that of the higher load, so that a few samples after a silence are none. */
static bool is_beyond_noise(const struct series *series, const struct load_change *change)
{
	double sampling = series->load->weight * MAX(change->before, change->after);

	return change->size > LIMIT * MAX(series->unrest, sampling);
}

static bool is_worth_telling(const struct series *series, const struct load_change *change)
{
	double step = __builtin_fabs(change->after - change->before);

	return is_beyond_noise(series, change) && step > series->least_change &&
	       step >= LEAST_OWN_SHARE * MAX(change->before, change->after);
}

/* A short burst in a long calm shows only after a split near it, so each may be tried. */
static bool split_add(struct series *series)
{
	struct load_change best = {};

	for (const uint64_t *bound = series->bounds.items; bound < vector_last(&series->bounds);
	     bound++) {
		for (size_t at = bound[0] + 1; at < bound[1]; at++) {
			struct load_change change = change_at(series, bound[0], at, bound[1]);

			if (change.size > best.size)
				best = change;
		}
	}
	if (!best.size)
		return false;
	vector_push(&series->bounds, best.at);
	u64_vector_sort_unique(&series->bounds);
	return true;
}

static struct load_change change_of_bound(const struct series *series, size_t i)
{
	const uint64_t *bounds = series->bounds.items;

	return change_at(series, bounds[i - 1], bounds[i], bounds[i + 1]);
}

static bool weakest_undo(struct series *series)
{
	size_t weakest = 0;
	double least = 0;

	for (size_t i = 1; i + 1 < series->bounds.count; i++) {
		struct load_change change = change_of_bound(series, i);

		if (!is_worth_telling(series, &change) && (!weakest || change.size < least)) {
			weakest = i;
			least = change.size;
		}
	}
	if (weakest)
		vector_remove(&series->bounds, weakest, 1);
	return weakest;
}

static void row_search(const struct load *load, const struct load_row *row, double whole,
		       struct load_changes *ret)
{
	size_t count = load->steps.count;
	_cleanup_(series_deinit) struct series series = {
		.load = load,
		.sums = xcalloc(count + 1, sizeof(double)),
		.lengths = xcalloc(count + 1, sizeof(double)),
		.unrest = unrest_find(load, row->values),
	};

	for (size_t i = 0; i < count; i++) {
		series.sums[i + 1] = series.sums[i] + row->values[i];
		series.lengths[i + 1] = series.lengths[i] + (double)load->steps.items[i].length;
	}
	series.least_change = LEAST_WHOLE_SHARE * whole / series.lengths[count];
	vector_push(&series.bounds, 0);
	vector_push(&series.bounds, count);
	while (series.bounds.count < MAX_SPLITS && split_add(&series))
		;
	while (weakest_undo(&series))
		;
	for (size_t i = 1; i + 1 < series.bounds.count; i++) {
		vector_push(ret, change_of_bound(&series, i));
		vector_last(ret)->row = row;
	}
}

static int size_compare(const void *first, const void *second)
{
	const struct load_change *a = first, *b = second;

	return COMPARE(b->size, a->size) ?: COMPARE(a->at, b->at) ?: COMPARE(a->row, b->row);
}

void load_changes_find(const struct load *load, struct load_changes *ret)
{
	double whole = 0;

	vector_foreach(row, &load->rows)
		whole += row->total;
	vector_foreach(row, &load->rows)
		if (row->total && load->steps.count)
			row_search(load, row, whole, ret);
	vector_sort(ret, size_compare);
}

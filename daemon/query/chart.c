#include "daemon/query/chart.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/views/json_text.h"
#include "proto/profile/labels.h"
#include "proto/profile/summary.h"

#define STEPS 600

/* As many as there are colours that can be told apart. The rest share a row. */
#define SHOWN_SERVICES 9

struct entry {
	uint32_t window;
	uint32_t service;
	uint64_t value;
};

/* One or more OOM kills. */
struct kill_mark {
	uint32_t step;
	uint32_t service;
};

struct chart {
	struct window_files windows;
	struct interner services;
	struct u64_vector totals;
	VECTOR(struct entry) entries;
	uint64_t start, step;
	bool is_level; /* a window has the bytes in use, and not a time that it has added up */
	double covered[STEPS]; /* the time for which there is a window */
	double values[SHOWN_SERVICES + 1][STEPS];
	struct interner kills; /* of struct kill_mark */
};

static void chart_destroy(struct chart *chart)
{
	vector_free(&chart->windows);
	interner_deinit(&chart->services);
	interner_deinit(&chart->kills);
	vector_free(&chart->totals);
	vector_free(&chart->entries);
	free(chart);
}

DEFINE_CLEANUP(struct chart, chart_destroy)

/* Shares @value out among the steps that the window overlaps. */
static void spread(const struct chart *chart, const struct window_file *file, double value,
		   double *steps)
{
	uint64_t length = file->duration ?: 1, end = file->time + length;

	for (size_t i = (file->time - MIN(file->time, chart->start)) / chart->step; i < STEPS;
	     i++) {
		uint64_t from = chart->start + i * chart->step;

		if (from >= end)
			return;
		steps[i] += value * (double)(MIN(end, from + chart->step) - MAX(file->time, from)) /
			    (double)length;
	}
}

static void kills_mark(struct chart *chart, const struct buffer *text)
{
	_cleanup_(vector_freep) struct buffer service = {};
	struct cursor lines = cursor_over(text->items, text->count);

	for (uint64_t time; summary_next(&lines, &time, &service);) {
		uint64_t step = (time * MILLISECOND - chart->start) / chart->step;
		struct kill_mark mark = { .step = step,
					  .service = interner_add_string(&chart->services,
									 buffer_string(&service)) };

		if (time * MILLISECOND >= chart->start && step < STEPS)
			interner_add(&chart->kills, &mark, sizeof(mark));
	}
}

static void kills_write(const struct chart *chart, FILE *out)
{
	for (uint32_t i = 0; i < interner_count(&chart->kills); i++) {
		const struct kill_mark *mark = interner_get(&chart->kills, i);

		json_put_comma(i, out);
		fprintf(out, "{\"step\":%u,\"service\":", mark->step);
		json_put_string(interner_get(&chart->services, mark->service), out);
		fputc('}', out);
	}
}

static void summaries_read(struct chart *chart, int folder, size_t limit)
{
	_cleanup_(window_summary_deinit) struct window_summary summary = {};
	_cleanup_(vector_freep) struct buffer service = {};

	for (uint32_t i = 0; i < chart->windows.count; i++) {
		const struct window_file *file = &chart->windows.items[i];
		struct entry entry = { .window = i };
		struct cursor lines;

		if (history_summary(folder, file, limit, &summary))
			continue;
		spread(chart, file, (double)file->duration, chart->covered);
		kills_mark(chart, &summary.kills);
		lines = cursor_over(summary.services.items, summary.services.count);
		while (summary_next(&lines, &entry.value, &service)) {
			entry.service =
				interner_add_string(&chart->services, buffer_string(&service));
			if (!text_equal(buffer_string(&service), OTHER_SERVICE))
				*u64_vector_at(&chart->totals, entry.service) += entry.value;
			vector_push(&chart->entries, entry);
		}
	}
}

/* In microseconds; or if there is the time that each step has @covered, as the mean over that. */
static void steps_write(const double *steps, const double *covered, FILE *out)
{
	fputc('[', out);
	for (size_t i = 0; i < STEPS; i++)
		json_put_number(
			i, (int64_t)MIN(steps[i] / (covered ? covered[i] ?: 1 : 1000) + 0.5, 1e18),
			out);
	fputc(']', out);
}

static void services_write(struct chart *chart, FILE *out)
{
	_cleanup_(vector_freep) struct u32_vector order = {};
	size_t shown = 0;

	u64_vector_rank(&chart->totals, &order);
	while (shown < MIN(order.count, SHOWN_SERVICES) &&
	       *u64_vector_at(&chart->totals, order.items[shown]))
		shown++;
	vector_foreach(entry, &chart->entries) {
		const struct window_file *file = &chart->windows.items[entry->window];
		size_t row = 0;

		while (row < shown && order.items[row] != entry->service)
			row++;
		spread(chart, file,
		       (double)entry->value * (chart->is_level ? (double)file->duration : 1),
		       chart->values[row]);
	}
	for (size_t row = 0; row <= shown; row++) {
		fputs(row ? ",\n{\"name\":" : "\n{\"name\":", out);
		if (row < shown)
			json_put_string(interner_get(&chart->services, order.items[row]), out);
		else
			fputs("null", out);
		fputs(",\"values\":", out);
		steps_write(chart->values[row], chart->is_level ? chart->covered : NULL, out);
		fputc('}', out);
	}
}

/* Lists the kinds that the history has, with the time that each covers. */
static void kinds_write(const struct window_files *all, FILE *out)
{
	_cleanup_(vector_freep) struct window_files files = {};
	size_t written = 0;

	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		struct time_range extent;

		files.count = 0;
		vector_foreach(file, all)
			if (file->kind == kind)
				vector_push(&files, *file);
		if (!files.count)
			continue;
		extent = history_extent(&files);
		json_put_comma(written++, out);
		fprintf(out, "{\"name\":\"%s\",\"since\":%lu,\"until\":%lu}", kinds[kind].name,
			extent.since / MILLISECOND, extent.until / MILLISECOND);
	}
}

void chart_write(int folder, enum kind kind, struct time_range range, size_t limit, FILE *out)
{
	_cleanup_(chart_destroyp) struct chart *chart = NEW(struct chart);
	_cleanup_(vector_freep) struct window_files all = {};
	struct time_range extent;

	folder_list(folder, &all);
	vector_foreach(file, &all)
		if (file->kind == kind && file->time < range.until &&
		    file->time + file->duration > range.since)
			vector_push(&chart->windows, *file);
	extent = history_extent(&all);
	range = (struct time_range){ MAX(range.since, extent.since),
				     MIN(range.until, extent.until) };
	range.until = MAX(range.until, range.since);
	chart->is_level = kinds[kind].is_level;
	chart->start = range.since;
	chart->step = (range.until - range.since) / STEPS + 1;
	summaries_read(chart, folder, limit);

	fputs("{\"kinds\":[", out);
	kinds_write(&all, out);
	fprintf(out, "],\"kind\":\"%s\",\"since\":%lu,\"until\":%lu,\"covered\":", kinds[kind].name,
		range.since / MILLISECOND, range.until / MILLISECOND);
	steps_write(chart->covered, NULL, out);
	fputs(",\"kills\":[", out);
	kills_write(chart, out);
	fputs("],\"services\":[", out);
	services_write(chart, out);
	fputs("]}\n", out);
}

#include "daemon/views/wait_tables.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/views/wait_ranking.h"

/* A lock shows this many of the things that its holders did, each with this part of its time. */
#define MAX_HOLDERS 3
#define LEAST_HOLDER_DIVISOR 20

/* Rows below this part of their table's first are left out. */
#define LEAST_ROW_DIVISOR 500

#define MAX_THREAD_PARTS 3

static void row_write(struct sheet *sheet, uint64_t value, const char *prefix, const char *name,
		      struct buffer *remark)
{
	struct rank rank = { .name = name,
			     .remark = remark && remark->count ? buffer_string(remark) : NULL,
			     .total[SIDE_NOW] = value };

	sheet_write_row(sheet, COLUMNS_TOTAL, &rank, 0, prefix);
}

/* Appends up to @limit of the largest, as "lock 91%, timer 9%" or, without @whole, with times. */
static void parts_append(const struct sheet *sheet, const uint64_t *all, uint64_t whole,
			 size_t limit, struct buffer *out)
{
	uint64_t parts[ACTIVITIES], least = 0;

	memcpy(parts, all, sizeof(parts));
	for (size_t written = 0; written < limit; written++) {
		size_t best = 0;

		for (size_t i = 0; i < ACTIVITIES; i++)
			best = parts[i] > parts[best] ? i : best;
		if (parts[best] <= least)
			return;
		least = least ?: (whole ?: parts[best]) / 200;
		buffer_printf(
			out, "%s%s %s", written ? ", " : "", activity_name(best),
			whole ? share_format_rounded((int64_t)parts[best], whole, false, 0).text :
				scale_format(sheet->scale, (int64_t)parts[best], false).text);
		parts[best] = 0;
	}
}

static void totals_write(const struct sheet *sheet, const char *title, const uint64_t *totals)
{
	_cleanup_(vector_freep) struct buffer line = {};

	buffer_append_string(&line, title);
	parts_append(sheet, totals, 0, ACTIVITIES, &line);
	if (line.count > strlen(title))
		sheet_write_line(sheet, STYLE_PLAIN, buffer_string(&line));
}

/* Returns the number of rows. */
static size_t holders_write(struct sheet *sheet, const struct wait_ranking *ranking,
			    const struct wait_row *place, size_t limit)
{
	size_t written = 0;

	vector_foreach(holder, &ranking->holders) {
		if (written == MIN(limit, MAX_HOLDERS) ||
		    holder->total <= place->total / LEAST_HOLDER_DIVISOR)
			break;
		if (holder->place != place->number)
			continue;
		row_write(sheet, holder->total, "  holder: ", holder->name, NULL);
		written++;
	}
	return written;
}

static void places_write(struct sheet *sheet, const struct wait_ranking *ranking, bool is_idle,
			 size_t limit)
{
	_cleanup_(vector_freep) struct buffer remark = {};
	size_t written = 0;
	uint64_t least = 0;

	vector_foreach(place, &ranking->places) {
		if (written >= limit || place->total < least)
			break;
		if (place->is_idle != is_idle)
			continue;
		if (!written) {
			fputc('\n', sheet->out);
			sheet_write_heading(sheet, COLUMNS_TOTAL, is_idle ? "IDLE" : "WAIT");
			least = place->total / LEAST_ROW_DIVISOR;
		}
		remark.count = 0;
		if (ranking->has_several_processes)
			buffer_append_string(&remark,
					     profile_string(sheet->profile, place->process));
		if (place->threads > 1)
			buffer_printf(&remark, "%s%u threads", remark.count ? ", " : "",
				      place->threads);
		row_write(sheet, place->total, "", place->name, &remark);
		written++;
		if (place->reason == WAIT_LOCK)
			written += holders_write(sheet, ranking, place, limit - written);
	}
}

static void threads_write(struct sheet *sheet, const struct wait_rows *threads, size_t limit)
{
	for (size_t i = 0; i < MIN(limit, threads->count); i++) {
		const struct wait_row *thread = &threads->items[i];
		_cleanup_(vector_freep) struct buffer name = {};
		uint64_t whole = 0;

		if (thread->total <= threads->items[0].total / LEAST_ROW_DIVISOR)
			break;
		if (!i) {
			fputc('\n', sheet->out);
			sheet_write_heading(sheet, COLUMNS_TOTAL, "THREAD");
		}
		for (size_t j = 0; j < ACTIVITIES; j++)
			whole += thread->parts[j];
		buffer_printf(&name, "%s%s%s: ", thread->name, thread->entry ? ", " : "",
			      thread->entry ?: "");
		parts_append(sheet, thread->parts, whole, MAX_THREAD_PARTS, &name);
		row_write(sheet, thread->total, "", buffer_string(&name), NULL);
	}
}

static bool has_goroutines(const struct profile *profile)
{
	for (uint32_t i = 0; i < interner_count(&profile->functions); i++)
		if (text_equal(profile_string(profile, profile_function(profile, i)->name),
			       "runtime.findRunnable"))
			return true;
	return false;
}

void wait_tables_write(struct sheet *sheet, struct wait_limits limits)
{
	_cleanup_(wait_ranking_deinit) struct wait_ranking ranking;

	wait_ranking_make(&ranking, sheet->profile);
	totals_write(sheet, "Not idle: ", ranking.totals[false]);
	totals_write(sheet, "Idle: ", ranking.totals[true]);
	if (has_goroutines(sheet->profile))
		sheet_write_line(
			sheet, STYLE_PLAIN,
			"Goroutines that wait for a lock, a channel or the network have no thread, and are not shown.");
	places_write(sheet, &ranking, false, limits.waits);
	threads_write(sheet, &ranking.threads, limits.threads);
	places_write(sheet, &ranking, true, limits.idle);
}

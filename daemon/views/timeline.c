/* Writes load over time as a line of bars for each service, and the moments at which it changed. */
#include <time.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/views/formats.h"
#include "daemon/views/load_changes.h"
#include "daemon/views/oom.h"
#include "daemon/views/shell.h"
#include "proto/profile/oom_kills.h"

#define USUAL_ROWS 8
#define USUAL_CHANGES 6
#define PIPED_COLUMNS 100
#define WIDEST_NAME 24
#define NUMBER_WIDTH 7

#define DAY (24 * HOUR)

struct timeline {
	struct load load;
	struct load_changes changes;
	struct terminal terminal; /* it has columns for a pipe too */
	const char *key;
	struct scale scale; /* of a value per nanosecond */
	size_t name_width, bars;
	FILE *out;
};

static void timeline_deinit(struct timeline *timeline)
{
	load_deinit(&timeline->load);
	vector_free(&timeline->changes);
}

const char *timeline_refuse(const struct profile *profile, const struct view *view)
{
	(void)view;
	return profile->moments.count ?
		       NULL :
		       "there is no sample with a time; give the history, or a snapshot with --timestamps";
}

/* Chooses the scale, and appends what it measures. */
static void scale_find(struct timeline *timeline, const struct profile *profile, struct buffer *out)
{
	struct profile_type type = profile->types[profile->default_type];
	const char *name = profile_string(profile, type.name),
		   *unit = profile_string(profile, type.unit);
	bool is_level = profile_shows_level(profile);
	double per = is_level ? 1 : SECOND, highest = 0;

	if (unit_nanoseconds(unit)) {
		timeline->scale = (struct scale){ .divisor = 1 / (double)unit_nanoseconds(unit),
						  .decimals = 2 };
		buffer_printf(out, "%s, in %s", name,
			      text_after(name, "cpu") ? "cores" : "threads");
		return;
	}
	vector_foreach(row, &timeline->load.rows)
		for (size_t i = 0; i < timeline->load.steps.count; i++)
			highest =
				MAX(highest,
				    row->values[i] / (double)timeline->load.steps.items[i].length);
	timeline->scale = scale_choose(unit, (uint64_t)MIN(highest * per, 1e18));
	timeline->scale.divisor /= per;
	timeline->scale.decimals = MIN(timeline->scale.decimals, 1);
	buffer_printf(out, "%s%s%s%s", name, *timeline->scale.suffix ? ", in " : "",
		      timeline->scale.suffix, is_level ? "" : " per second");
}

static struct phrase rate_format(const struct timeline *timeline, double rate)
{
	struct phrase phrase;

	snprintf(phrase.text, sizeof(phrase.text), "%.*f", timeline->scale.decimals,
		 MIN(rate / timeline->scale.divisor, 1e30));
	return phrase;
}

/* A part of "2026-12-31T03:00:00". */
static struct phrase time_format(uint64_t time, size_t start, int length)
{
	struct phrase date = date_format(time), part;

	date.text[strlen("2026-12-31")] = 'T';
	snprintf(part.text, sizeof(part.text), "%.*s", length, date.text + start);
	return part;
}

/* As --since takes it, and exact enough to tell the steps apart. */
static struct phrase moment_format(const struct timeline *timeline, uint64_t time)
{
	const struct load *load = &timeline->load;
	bool is_fine = load->steps.items[load->steps.count / 2].length < 4 * SECOND;
	bool is_recent = clock_read(CLOCK_REALTIME) - load->start < DAY - HOUR;
	struct phrase phrase = time_format(time + (is_fine ? 0 : SECOND / 2), is_recent ? 11 : 0,
					   is_recent ? 8 : 19);

	if (is_fine)
		snprintf(phrase.text + strlen(phrase.text), sizeof(".000"), ".%03u",
			 (unsigned int)(time % SECOND / MILLISECOND) % 1000);
	return phrase;
}

static void name_write(const struct timeline *timeline, const char *name)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	text_append_inert(&inert, name ?: OTHER_SERVICE, PROFILE_MAX_STRING);
	fprintf(timeline->out, "%*s",
		(int)(timeline->name_width - terminal_put(&timeline->terminal,
							  buffer_string(&inert),
							  timeline->name_width, timeline->out)),
		"");
}

static double bar_length(const struct timeline *timeline)
{
	return (double)MAX(timeline->load.end - timeline->load.start, 1) / (double)timeline->bars;
}

/* Sets each bar's rate, or -1 where there is no step. */
static void rates_find(const struct timeline *timeline, const double *values, double *rates)
{
	_cleanup_(freep) double *covered = xcalloc(timeline->bars, sizeof(double));
	const struct load *load = &timeline->load;
	double length = bar_length(timeline);

	for (size_t i = 0; i < load->steps.count; i++) {
		const struct load_step *step = &load->steps.items[i];
		double from = (double)(step->start - load->start) / length;
		double to = from + (double)step->length / length;

		for (size_t bar = (size_t)from; bar < timeline->bars && (double)bar < to; bar++) {
			double part = MIN(to, (double)bar + 1) - MAX(from, (double)bar);

			covered[bar] += part;
			rates[bar] += part * values[i] / (double)step->length;
		}
	}
	for (size_t bar = 0; bar < timeline->bars; bar++)
		rates[bar] = covered[bar] > 0.01 ? rates[bar] / covered[bar] : -1;
}

static void row_write(const struct timeline *timeline, const struct load_row *row)
{
	static const char *const blocks[] = { "·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	static const char *const letters[] = { ".", "1", "2", "3", "4", "5", "6", "7", "8" };
	_cleanup_(freep) double *rates = xcalloc(timeline->bars, sizeof(double));
	double peak = 0, covered = 0;

	rates_find(timeline, row->values, rates);
	for (size_t bar = 0; bar < timeline->bars; bar++)
		peak = MAX(peak, rates[bar]);
	vector_foreach(step, &timeline->load.steps)
		covered += (double)step->length;
	name_write(timeline, row->name);
	fprintf(timeline->out, " %*s %*s  ", NUMBER_WIDTH - 1,
		rate_format(timeline, row->total / covered).text, NUMBER_WIDTH - 1,
		rate_format(timeline, peak).text);
	terminal_set_style(&timeline->terminal, STYLE_YELLOW, timeline->out);
	for (size_t i = 0; i < timeline->bars; i++) {
		double rate = rates[i];
		size_t height = rate > 0 ? MAX((size_t)(8 * rate / peak + 0.5), 1) : 0;

		fputs(rate < 0 ? " " : (timeline->terminal.has_unicode ? blocks : letters)[height],
		      timeline->out);
	}
	terminal_set_style(&timeline->terminal, STYLE_PLAIN, timeline->out);
	fputc('\n', timeline->out);
}

/* Puts an X under each bar in whose time there was an OOM kill. */
static void kills_write(const struct timeline *timeline, const struct profile *profile)
{
	_cleanup_(oom_kills_deinit) struct oom_kills kills = {};
	size_t used = 0;

	oom_kills_list(profile, &kills);
	if (!kills.count)
		return;
	terminal_set_style(&timeline->terminal, STYLE_RED, timeline->out);
	fprintf(timeline->out, "%-*s", (int)timeline->name_width + 2 * NUMBER_WIDTH + 2,
		"OOM kills");
	vector_foreach(kill, &kills) {
		uint64_t offset = kill->time - MIN(kill->time, timeline->load.start);
		size_t bar = (size_t)MIN((double)offset / bar_length(timeline),
					 (double)timeline->bars - 1);

		if (bar >= used)
			used += fprintf(timeline->out, "%*sX", (int)(bar - used), "");
	}
	terminal_set_style(&timeline->terminal, STYLE_PLAIN, timeline->out);
	fputc('\n', timeline->out);
}

/* Marks round times, as closely as their labels allow. */
static void axis_write(const struct timeline *timeline)
{
	static const uint32_t seconds[] = { 1,	 2,   5,    10,	  15,	30,    60,    120,  300,
					    600, 900, 1800, 3600, 7200, 10800, 21600, 43200 };
	const struct load *load = &timeline->load;
	size_t width = timeline->bars, used = 0, choice = 0;
	double column = bar_length(timeline);
	time_t start = (time_t)(load->start / SECOND);
	struct tm local = {};
	uint64_t tick;

	while (choice < ARRAY_SIZE(seconds) &&
	       (double)(seconds[choice] * SECOND) < column * (seconds[choice] < 60 ? 11 : 8))
		choice++;
	tick = choice < ARRAY_SIZE(seconds) ? seconds[choice] * SECOND :
					      DAY * (1 + (uint64_t)(column * 8 / (double)DAY));
	localtime_r(&start, &local);
	for (uint64_t offset = (tick - (load->start + local.tm_gmtoff * SECOND) % tick) % tick;
	     offset < load->end - load->start; offset += tick) {
		struct phrase label = time_format(load->start + offset, tick >= DAY ? 5 : 11,
						  tick >= MINUTE ? 5 : 8);
		size_t at = (size_t)((double)offset / column);

		if (at + strlen(label.text) >= width)
			break;
		used += fprintf(timeline->out, "%*s|%s", (int)(at - MIN(at, used)), "", label.text);
	}
}

static bool has_change(const struct timeline *timeline, const struct load_row *row)
{
	vector_foreach(change, &timeline->changes)
		if (change->row == row)
			return true;
	return false;
}

/* The busiest rows are shown, and those with a change. The others go into the last. */
static void rows_write(struct timeline *timeline, size_t limit)
{
	struct load *load = &timeline->load;
	struct load_row *rest = vector_last(&load->rows);
	size_t room, shown = 0;

	timeline->name_width = MAX(strlen(OTHER_SERVICE), MIN(strlen(timeline->key), WIDEST_NAME));
	for (const struct load_row *row = load->rows.items; row < rest; row++)
		if (shown++ < limit || has_change(timeline, row))
			timeline->name_width = MAX(timeline->name_width, terminal_width(row->name));
	timeline->name_width =
		MIN(timeline->name_width, MIN(WIDEST_NAME, timeline->terminal.columns / 4));
	room = timeline->name_width + 2UL * NUMBER_WIDTH + 2;
	room = MAX(timeline->terminal.columns - MIN(timeline->terminal.columns, room), 1);
	timeline->bars = room;

	terminal_set_style(&timeline->terminal, STYLE_BOLD, timeline->out);
	name_write(timeline, text_equal(timeline->key, SERVICE_KEY) ? "SERVICE" : timeline->key);
	fprintf(timeline->out, "%*s%*s  ", NUMBER_WIDTH, "MEAN", NUMBER_WIDTH, "PEAK");
	axis_write(timeline);
	terminal_set_style(&timeline->terminal, STYLE_PLAIN, timeline->out);
	fputc('\n', timeline->out);
	for (const struct load_row *row = load->rows.items; row < rest; row++) {
		if ((size_t)(row - load->rows.items) < limit || has_change(timeline, row)) {
			row_write(timeline, row);
			continue;
		}
		rest->total += row->total;
		for (size_t i = 0; i < load->steps.count; i++)
			rest->values[i] += row->values[i];
	}
	if (rest->total)
		row_write(timeline, rest);
}

static bool follows_gap(const struct load *load, size_t step)
{
	const struct load_step *before = &load->steps.items[step - 1];

	return load->steps.items[step].start - before->start > before->length + before->length / 2;
}

/* How many steps each side of a comparison can have, with no gap among them. */
static size_t sides_count(const struct load *load, const struct load_change *change)
{
	size_t most = MIN(change->at - change->first, change->end - change->at), count = 1;

	while (count < most && !follows_gap(load, change->at - count) &&
	       !follows_gap(load, change->at + count))
		count++;
	return count;
}

/* A line that a shell takes as it stands, so it is never shortened. */
static void advice_write(const struct timeline *timeline, const struct load_change *change)
{
	const struct load *load = &timeline->load;
	size_t steps = sides_count(load, change);
	const struct load_step *last = &load->steps.items[change->at + steps - 1];
	const char *name = change->row->name;
	FILE *out = timeline->out;

	fputs("\nTo see the cause, give report these options in place of the times and -f:\n", out);
	if (name && shell_word_is_plain(name) && text_equal(timeline->key, SERVICE_KEY)) {
		fprintf(out, "--service %s ", name);
	} else if (name) {
		_cleanup_(freep) char *term = xasprintf("%s=%s", timeline->key, name);
		_cleanup_(vector_freep) struct buffer word = {};

		shell_append_word(&word, term);
		fprintf(out, "--select %s ", buffer_string(&word));
	}
	fprintf(out, "--since %s --until %s --base-since %s\n",
		moment_format(timeline, load->steps.items[change->at].start).text,
		moment_format(timeline, last->start + last->length).text,
		moment_format(timeline, load->steps.items[change->at - steps].start).text);
}

static int time_compare(const void *first, const void *second)
{
	const struct load_change *a = first, *b = second;

	return COMPARE(a->at, b->at) ?: COMPARE(a->row, b->row);
}

static void changes_write(struct timeline *timeline, bool is_history)
{
	const struct terminal *terminal = &timeline->terminal;
	struct load_change largest = {};

	fputc('\n', timeline->out);
	if (timeline->load.steps.count == 1) {
		terminal_put_line(
			terminal, STYLE_PLAIN,
			is_history ? "One window cannot show a change. Give a longer range." :
				     "These samples have no times. Record them with --timestamps.",
			timeline->out);
		return;
	}
	if (!timeline->changes.count) {
		terminal_put_line(terminal, STYLE_PLAIN, "No load changed by more than noise.",
				  timeline->out);
		return;
	}
	vector_foreach(change, &timeline->changes)
		if (!largest.row ||
		    (largest.after < largest.before && change->after > change->before))
			largest = *change;
	vector_sort(&timeline->changes, time_compare);
	terminal_put_line(terminal, STYLE_BOLD, "CHANGES", timeline->out);
	vector_foreach(change, &timeline->changes) {
		bool has_risen = change->after > change->before;
		_cleanup_(freep) char *line = xasprintf(
			"%s  %s %s from %s to %s",
			moment_format(timeline, timeline->load.steps.items[change->at].start).text,
			change->row->name ?: OTHER_SERVICE, has_risen ? "rose" : "fell",
			rate_format(timeline, change->before).text,
			rate_format(timeline, change->after).text);

		terminal_put_line(terminal, has_risen ? STYLE_RED : STYLE_BLUE, line,
				  timeline->out);
	}
	if (is_history && largest.row)
		advice_write(timeline, &largest);
}

void timeline_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(timeline_deinit) struct timeline timeline = {
		.terminal = view->terminal,
		.key = view->keys && view->keys->count ? view->keys->items[0] : SERVICE_KEY,
		.out = out,
	};
	_cleanup_(vector_freep) struct buffer caption = {};

	load_make(&timeline.load, profile, timeline.key);
	if (!timeline.load.steps.count)
		return;
	load_changes_find(&timeline.load, &timeline.changes);
	timeline.changes.count = MIN(timeline.changes.count, view->rows ?: USUAL_CHANGES);
	if (view->title)
		terminal_put_line(&view->terminal, STYLE_PLAIN, view->title, out);
	buffer_append_string(&caption, "Load: ");
	scale_find(&timeline, profile, &caption);
	buffer_append_string(&caption, ". Each row is scaled to its peak.");
	terminal_put_line(&view->terminal, STYLE_BOLD, buffer_string(&caption), out);
	fputc('\n', out);
	timeline.terminal.columns = view->terminal.columns ?: PIPED_COLUMNS;
	rows_write(&timeline, view->rows ?: USUAL_ROWS);
	kills_write(&timeline, profile);
	oom_write(profile, view, out);
	timeline.terminal.columns = view->terminal.columns;
	changes_write(&timeline, view->is_of_history);
}

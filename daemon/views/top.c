/* Writes tables of the hottest services, processes and functions. */
#include "base/alloc.h"
#include "base/text.h"
#include "daemon/views/formats.h"
#include "daemon/views/ranking.h"
#include "proto/profile/quantity.h"
#include "proto/profile/resident.h"

#define SUMMARY_PROCESSES 5
#define SUMMARY_FUNCTIONS 10
#define SUMMARY_NAME_SIZE 120

#define MAX_CELLS 4
#define NARROWEST_NAME 24
#define FEWEST_FUNCTIONS 5

struct top {
	const struct profile *profile;
	struct terminal terminal;
	struct ranking ranking;
	struct scale scale;
	bool is_difference;
	uint64_t whole; /* what 100% stands for */
	bool is_summary;
	FILE *out;

	/* Widths. On a narrow terminal, the bar goes first, and then the values. */
	int value_width, share_width;
	size_t bar_width;
};

struct cell {
	struct phrase phrase;
	bool is_share;
};

static void top_deinit(struct top *top)
{
	ranking_deinit(&top->ranking);
}

static void top_init(struct top *top, bool by_total)
{
	const struct profile *profile = top->profile;
	const uint64_t *sums = top->ranking.sums;
	size_t columns = top->terminal.columns, numbers;
	uint64_t largest;

	ranking_make(&top->ranking, profile, by_total);
	largest = MAX(sums[SIDE_NOW], sums[SIDE_BASE]);
	top->is_difference |= sums[SIDE_BASE] != 0;
	top->whole = sums[top->is_difference ? SIDE_BASE : SIDE_NOW];
	top->scale = scale_choose(
		profile_string(profile, profile->types[profile->default_type].unit), largest);
	top->value_width =
		(int)strlen(scale_format(top->scale, (int64_t)largest, top->is_difference).text);
	top->value_width = MAX(top->value_width, (int)strlen("CHANGE"));
	top->share_width =
		(int)strlen(share_format((int64_t)largest, top->whole, top->is_difference).text);
	top->share_width = MAX(top->share_width, (int)strlen("TOTAL%"));

	numbers = 2 * (size_t)(top->value_width + top->share_width + 2);
	if (columns && columns < numbers + NARROWEST_NAME)
		top->value_width = 0;
	else if (columns >= numbers + NARROWEST_NAME + 12)
		top->bar_width = MIN((columns - numbers) / 5, 20);
}

/* Returns the number of columns written. */
static size_t cells_write(const struct top *top, const struct cell *cells, size_t count)
{
	int used = 0;

	for (const struct cell *cell = cells; cell < cells + count; cell++)
		if (cell->is_share || top->value_width)
			used += fprintf(top->out, "%*s ",
					cell->is_share ? top->share_width : top->value_width,
					cell->phrase.text);
	return used + fprintf(top->out, " ");
}

static size_t columns_left(const struct top *top, size_t used)
{
	return top->terminal.columns - MIN(top->terminal.columns, used);
}

static void heading_write(const struct top *top, const char *title, bool is_for_functions)
{
	static const struct cell functions[] = { { { "SELF" }, false },
						 { { "SELF%" }, true },
						 { { "TOTAL" }, false },
						 { { "TOTAL%" }, true } };
	static const struct cell changes[] = { { { "CHANGE" }, false },
					       { { "SHARE" }, true },
					       { { "BASE" }, false },
					       { { "NOW" }, false } };
	size_t used;

	terminal_set_style(&top->terminal, STYLE_BOLD, top->out);
	used = is_for_functions	  ? cells_write(top, functions, MAX_CELLS) :
	       top->is_difference ? cells_write(top, changes, MAX_CELLS) :
				    cells_write(top, functions + 2, 2);
	if (top->bar_width)
		used += fprintf(top->out, "%*s ", (int)top->bar_width, "");
	terminal_put_start(&top->terminal, title, columns_left(top, used), top->out);
	terminal_set_style(&top->terminal, STYLE_PLAIN, top->out);
	fputc('\n', top->out);
}

static void change_cells(const struct top *top, const uint64_t *sides, struct cell *cells)
{
	int64_t change = rank_change(sides);

	cells[0] = (struct cell){ scale_format(top->scale, change, top->is_difference), false };
	cells[1] = (struct cell){ share_format(change, top->whole, top->is_difference), true };
}

/* @full is the value that fills the bar: the largest in the table. */
static size_t bar_write(const struct top *top, const struct rank *rank, uint64_t full)
{
	int64_t self = rank_change(rank->self), total = rank_change(rank->total);
	enum style style = !top->is_difference ? STYLE_YELLOW :
			   (self ?: total) > 0 ? STYLE_RED :
						 STYLE_BLUE;

	if (!top->bar_width)
		return 0;
	terminal_set_style(&top->terminal, style, top->out);
	terminal_bar(&top->terminal, top->bar_width, (double)magnitude(self) / (double)(full ?: 1),
		     (double)magnitude(total) / (double)(full ?: 1), top->out);
	terminal_set_style(&top->terminal, STYLE_PLAIN, top->out);
	fputc(' ', top->out);
	return top->bar_width + 1;
}

/* The remark gets what the name leaves, and at least a third. */
static void name_write(const struct top *top, const struct rank *rank, size_t columns)
{
	const struct terminal *terminal = &top->terminal;
	size_t kept = rank->remark && terminal->columns ? terminal_width(rank->remark) + 2 : 0;
	_cleanup_(vector_freep) struct buffer name = {};

	text_append_inert(&name, rank->name,
			  top->is_summary && !terminal->columns ? SUMMARY_NAME_SIZE : SIZE_MAX);
	if (name.count < strlen(rank->name))
		buffer_append_string(&name, "...");
	columns -= terminal_put(terminal, buffer_string(&name), columns - MIN(kept, columns / 3),
				top->out);
	if (rank->remark && (!terminal->columns || columns >= MIN(kept, 8))) {
		fputs("  ", top->out);
		terminal_set_style(terminal, STYLE_FAINT, top->out);
		terminal_put_start(terminal, rank->remark, columns - MIN(columns, 2), top->out);
		terminal_set_style(terminal, STYLE_PLAIN, top->out);
	}
	fputc('\n', top->out);
}

static void row_write(const struct top *top, const struct rank *rank, bool is_function,
		      uint64_t full)
{
	struct cell cells[MAX_CELLS];
	size_t used;

	change_cells(top, rank->self, cells);
	change_cells(top, rank->total, cells + 2);
	if (!is_function) {
		cells[2].phrase = scale_format(top->scale, (int64_t)rank->self[SIDE_BASE], false);
		cells[3] = (struct cell){
			scale_format(top->scale, (int64_t)rank->self[SIDE_NOW], false), false
		};
	}
	used = cells_write(top, cells, is_function || top->is_difference ? MAX_CELLS : 2);
	used += bar_write(top, rank, full);
	name_write(top, rank, columns_left(top, used));
}

static void line_write(const struct top *top, enum style style, const char *text)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	text_append_inert(&inert, text, PROFILE_MAX_STRING);
	terminal_set_style(&top->terminal, style, top->out);
	terminal_put(&top->terminal, buffer_string(&inert), top->terminal.columns, top->out);
	terminal_set_style(&top->terminal, STYLE_PLAIN, top->out);
	fputc('\n', top->out);
}

/* Returns the number of lines written. */
static size_t table_write(const struct top *top, const struct ranks *ranks, const char *title,
			  size_t limit)
{
	bool is_functions = ranks == &top->ranking.functions;
	size_t count = MIN(ranks->count, limit);
	uint64_t full = 0;
	_cleanup_(freep) char *rest = NULL;

	while (top->is_summary && count && !ranks->items[count - 1].self[SIDE_NOW])
		count--;
	if (!count)
		return 0;
	for (size_t i = 0; i < count; i++) {
		full = MAX(full, magnitude(rank_change(ranks->items[i].self)));
		full = MAX(full, magnitude(rank_change(ranks->items[i].total)));
	}
	if (!top->is_summary)
		fputc('\n', top->out);
	heading_write(top, title, is_functions);
	for (size_t i = 0; i < count; i++)
		row_write(top, &ranks->items[i], is_functions, full);
	if (top->is_summary) {
		fputc('\n', top->out);
	} else if (count < ranks->count) {
		rest = xasprintf("and %zu more%s", ranks->count - count,
				 is_functions ? "; --rows shows them" : "");
		line_write(top, STYLE_FAINT, rest);
	}
	return 2 + count + (rest != NULL);
}

static void total_append(const struct top *top, struct buffer *line)
{
	const struct profile *profile = top->profile;
	struct profile_type type = profile->types[profile->default_type];
	const char *name = profile_string(profile, type.name);
	const uint64_t *sums = top->ranking.sums;
	uint32_t counted = profile_find_type(profile, "samples");
	int64_t samples = 0;

	buffer_printf(line, "Total %s: %s", name,
		      scale_format(top->scale, (int64_t)sums[SIDE_NOW], false).text);
	if (top->is_difference) {
		buffer_printf(line, ", against %s in the base: %s (%s)",
			      scale_format(top->scale, (int64_t)sums[SIDE_BASE], false).text,
			      scale_format(top->scale, rank_change(sums), true).text,
			      share_format(rank_change(sums), top->whole, true).text);
		return;
	}
	if (profile->duration && text_after(name, "cpu") &&
	    text_equal(profile_string(profile, type.unit), "nanoseconds"))
		buffer_printf(line, ", or %.2f cores for %.1fs",
			      (double)sums[SIDE_NOW] / (double)profile->duration,
			      (double)profile->duration / 1e9);
	if (counted == PROFILE_NONE || counted == profile->default_type)
		return;
	for (size_t i = counted; i < profile->values.count; i += profile->type_count)
		samples += profile->values.items[i];
	buffer_printf(line, "; %ld samples in all", samples);
}

static size_t header_write(const struct top *top, const struct view *view)
{
	_cleanup_(vector_freep) struct buffer total = {};
	_cleanup_(freep) char *base = xasprintf("Base: %s", view->base_title ?: "");
	struct resident_text resident = resident_describe(top->profile);

	if (view->title)
		line_write(top, STYLE_PLAIN, view->title);
	if (view->base_title)
		line_write(top, STYLE_PLAIN, base);
	total_append(top, &total);
	line_write(top, STYLE_BOLD, buffer_string(&total));
	if (*resident.text)
		line_write(top, STYLE_PLAIN, resident.text);
	return 1 + (view->title != NULL) + (view->base_title != NULL) + (*resident.text != 0);
}

void top_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(top_deinit) struct top top = { .profile = profile,
						 .terminal = view->terminal,
						 .is_difference = view->base_title,
						 .out = out };
	size_t height = view->rows ? 0 : view->terminal.rows, limit = view->rows ?: SIZE_MAX, used;

	top_init(&top, view->sorts_by_total);
	view_add_note(view, top.ranking.note);
	limit = height ? MAX(height / 8, 2) : limit;
	used = header_write(&top, view);
	used += table_write(&top, &top.ranking.services, "SERVICE", limit);
	used += table_write(&top, &top.ranking.processes, "PROCESS", limit);
	/* A blank line, the heading, the last line and the shell's prompt. */
	used += 4;
	limit = height ? MAX(height - MIN(height, used), FEWEST_FUNCTIONS) : limit;
	table_write(&top, &top.ranking.functions, "FUNCTION", limit);
}

void top_write_summary(const struct profile *profile, struct terminal terminal, FILE *out)
{
	_cleanup_(top_deinit) struct top top = {
		.profile = profile, .terminal = terminal, .is_summary = true, .out = out
	};

	top_init(&top, false);
	table_write(&top, &top.ranking.processes, "PROCESS", SUMMARY_PROCESSES);
	table_write(&top, &top.ranking.functions, "FUNCTION", SUMMARY_FUNCTIONS);
}

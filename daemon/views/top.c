/* Writes the causes of a difference, and tables of the hottest services, processes and functions.
 */
#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/views/cause_text.h"
#include "daemon/views/wait_ranking.h"
#include "daemon/views/wait_tables.h"
#include "proto/profile/labels.h"

#define SUMMARY_PROCESSES 5
#define SUMMARY_FUNCTIONS 10
#define SUMMARY_NAME_SIZE 120

#define FEWEST_FUNCTIONS 5

#define SUMMARY_WAITS ((struct wait_limits){ .waits = 10, .threads = 5, .idle = 3 })
#define PIPED_WAITS ((struct wait_limits){ .waits = 30, .threads = 20, .idle = 10 })

/* Two lines of totals, a blank line and a heading for each table, and the shell's prompt. */
#define WAIT_TABLES_LINES 9
#define FEWEST_WAIT_ROWS 8

static char *title_make(const char *key)
{
	char *title = xstrdup(!key			   ? "function" :
			      text_equal(key, SERVICE_KEY) ? "service" :
			      text_equal(key, "comm")	   ? "process" :
							     key);

	for (char *letter = title; *letter; letter++)
		*letter = (char)toupper((uint8_t)*letter);
	return title;
}

static void rows_write(struct sheet *sheet, const struct ranks *ranks, size_t count)
{
	enum columns columns = ranks->key ? COLUMNS_SIDES : COLUMNS_SELF_TOTAL;
	_cleanup_(freep) char *title = title_make(ranks->key);
	uint64_t full = 0;

	for (size_t i = 0; i < count; i++) {
		full = MAX(full, magnitude(sides_change(ranks->items[i].self)));
		full = MAX(full, magnitude(sides_change(ranks->items[i].total)));
	}
	sheet_write_heading(sheet, columns, title);
	for (size_t i = 0; i < count; i++)
		sheet_write_row(sheet, columns, &ranks->items[i], full, "");
}

/* Returns the number of lines written. */
static size_t table_write(struct sheet *sheet, const struct ranks *ranks, size_t limit,
			  bool may_have_more)
{
	size_t count = MIN(ranks->count, limit);
	_cleanup_(freep) char *rest = NULL;

	if (!count)
		return 0;
	fputc('\n', sheet->out);
	rows_write(sheet, ranks, count);
	if (count < ranks->count) {
		rest = xasprintf("and %zu more%s", ranks->count - count,
				 may_have_more ? "; --rows shows them" : "");
		sheet_write_line(sheet, STYLE_FAINT, rest);
	}
	return 2 + count + (rest != NULL);
}

/* On a terminal, a clause that does not fit begins a new line. Returns the number of lines. */
static size_t cause_write(struct sheet *sheet, const struct cause *cause)
{
	_cleanup_(cause_text_deinit) struct cause_text text = cause_text_make(cause);
	const struct terminal *terminal = &sheet->terminal;
	size_t indent = sheet_write_change(sheet, cause->sides), used = 0, lines = 1;
	size_t room = terminal->columns - MIN(terminal->columns, indent);

	for (size_t i = 0; i < text.count; i++) {
		if (i && terminal->columns && used + 1 + terminal_width(text.clauses[i]) > room) {
			fprintf(sheet->out, "\n%*s", (int)indent, "");
			used = 0;
			lines++;
		} else if (i) {
			used += fprintf(sheet->out, " ");
		}
		if (!i)
			terminal_set_style(terminal,
					   sides_change(cause->sides) > 0 ? STYLE_RED : STYLE_BLUE,
					   sheet->out);
		used += terminal_put(terminal, text.clauses[i], room - MIN(room, used), sheet->out);
		if (!i)
			terminal_set_style(terminal, STYLE_PLAIN, sheet->out);
	}
	fputc('\n', sheet->out);
	return lines;
}

static size_t causes_write(struct sheet *sheet)
{
	struct causes causes;
	size_t lines = 2;

	causes_find(sheet->profile, sheet->ranking.noise, &causes);
	if (!causes.count) {
		sheet_write_line(sheet, STYLE_PLAIN, "No call path changed by more than noise.");
		return 1;
	}
	fputc('\n', sheet->out);
	sheet_write_heading(sheet, COLUMNS_TOTAL, "CAUSE");
	for (size_t i = 0; i < causes.count; i++)
		lines += cause_write(sheet, &causes.items[i]);
	return lines;
}

static struct wait_limits wait_limits_choose(const struct view *view, size_t used)
{
	size_t height = view->terminal.rows;
	size_t rows = MAX(height - MIN(height, used + WAIT_TABLES_LINES), FEWEST_WAIT_ROWS);

	if (view->rows)
		return (struct wait_limits){ .waits = view->rows,
					     .threads = view->rows,
					     .idle = view->rows };
	if (!height)
		return PIPED_WAITS;
	return (struct wait_limits){ .waits = rows - rows / 4 - rows / 5,
				     .threads = rows / 4,
				     .idle = rows / 5 };
}

void top_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(sheet_deinit) struct sheet sheet;
	const struct ranking *ranking = &sheet.ranking;
	size_t height = view->rows ? 0 : view->terminal.rows, limit = view->rows ?: SIZE_MAX, used;
	size_t keys = view->keys ? view->keys->count : 0;

	sheet_init(&sheet, profile, view, out);
	view_add_note(view, ranking->note);
	used = sheet_write_header(&sheet, view);
	if (ranking->is_difference)
		used += causes_write(&sheet);
	if (!keys && profile_has_waits(profile)) {
		wait_tables_write(&sheet, wait_limits_choose(view, used));
		if (height)
			return;
	}
	if (height)
		limit = MAX(keys ? height / 3 / keys : height / 8, 2);
	for (const struct ranks *ranks = ranking->labels;
	     ranks < ranking->labels + ranking->label_count; ranks++)
		/* On a screen, causes take the place of the processes, and of a lone service. */
		if (keys || !height || !ranking->is_difference ||
		    (ranks == ranking->labels && ranks->count > 1))
			used += table_write(&sheet, ranks, limit, keys);
	/* A blank line, the heading, the last line, the legend and the shell's prompt. */
	used += 4 + ranking->is_difference;
	if (height)
		limit = MAX(height - MIN(height, used), FEWEST_FUNCTIONS);
	table_write(&sheet, &ranking->functions, limit, true);
	sheet_write_legend(&sheet);
}

static void summary_table_write(struct sheet *sheet, const struct ranks *ranks, size_t limit)
{
	size_t count = MIN(ranks->count, limit);

	while (count && !ranks->items[count - 1].self[SIDE_NOW])
		count--;
	if (!count)
		return;
	rows_write(sheet, ranks, count);
	fputc('\n', sheet->out);
}

void top_write_summary(const struct profile *profile, struct terminal terminal, FILE *out)
{
	_cleanup_(sheet_deinit) struct sheet sheet;

	sheet_init(&sheet, profile, &(struct view){ .terminal = terminal }, out);
	sheet.longest_name = terminal.columns ? 0 : SUMMARY_NAME_SIZE;
	if (profile_has_waits(profile)) {
		wait_tables_write(&sheet, SUMMARY_WAITS);
		fputc('\n', out);
		return;
	}
	summary_table_write(&sheet, &sheet.ranking.labels[1], SUMMARY_PROCESSES);
	summary_table_write(&sheet, &sheet.ranking.functions, SUMMARY_FUNCTIONS);
}

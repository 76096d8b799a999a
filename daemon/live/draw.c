#include "daemon/live/draw.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "proto/profile/labels.h"

#define REVERSE "\033[0;7m"
#define MAX_NOTICE_LINES 3

/* A blank line and a heading. */
#define TABLE_OVERHEAD 2

static const char *const help_lines[] = {
	"Up Down j k       move; also Page Up, Page Down, Home and End",
	"Tab Shift-Tab     go to the next or the previous table",
	"Enter Right       enter a service or a process, or see a function's calls",
	"Esc Left          end the search, or go back",
	"/                 search names, modules and source files",
	"s                 sort functions by SELF or by TOTAL",
	"l                 show the frames of one language, then the next, then all",
	"p Space           pause the screen, or go on; sampling does not pause",
	"z                 forget the samples so far",
	"w                 save the samples as pprof, in the current folder",
	"Ctrl-L            draw the screen again",
	"q Ctrl-C          quit",
	"",
	"SELF is what a function spent itself. TOTAL adds all that it called.",
	"Both cover the last ten intervals. Shares are of the total on line two.",
};

static size_t lines_count(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == '\n';
	return count;
}

/* A line across the screen. @right has precedence, and @left may be any bytes. */
static void bar_write(const struct terminal *terminal, const char *left, const char *right,
		      FILE *out)
{
	_cleanup_(vector_freep) struct buffer inert = {};
	size_t room = terminal->columns - MIN(terminal->columns, strlen(right)), used;

	text_append_inert(&inert, left, SIZE_MAX);
	used = terminal_put(terminal, buffer_string(&inert), room, out);
	fprintf(out, "%*s%.*s\n", (int)(room - used), "", (int)terminal->columns, right);
}

static void title_write(const struct browser *browser, FILE *out)
{
	_cleanup_(vector_freep) struct buffer title = {};
	const char *state = browser->is_paused ? "PAUSED" : browser->has_ended ? "ENDED" : "";
	time_t end = (time_t)((browser->profile ? profile_end(browser->profile) :
						  clock_read(CLOCK_REALTIME)) /
			      SECOND);
	char clock[16], right[32];
	struct tm local;

	buffer_printf(&title, "lsprofd top: %s", browser->title);
	filter_describe(&browser->filter, &title);
	for (size_t i = 0; i < browser->depth; i++)
		if (browser->path[i].key || i + 1 == browser->depth)
			buffer_printf(&title, " > %s",
				      *browser->path[i].name ? browser->path[i].name : "[unnamed]");
	strftime(clock, sizeof(clock), "%H:%M:%S", localtime_r(&end, &local));
	snprintf(right, sizeof(right), "  %s%s%s", state, *state ? " " : "", clock);
	terminal_set_style(&browser->view.terminal, STYLE_BOLD, out);
	bar_write(&browser->view.terminal, buffer_string(&title), right, out);
}

static const char *key_title(const char *key)
{
	if (!key)
		return "function";
	if (text_equal(key, SERVICE_KEY))
		return "service";
	if (text_equal(key, "comm"))
		return "process";
	return text_equal(key, "thread_name") ? "thread" : key;
}

static void heading_write(struct browser *browser, const struct table *table, size_t first,
			  size_t height)
{
	_cleanup_(vector_freep) struct buffer title = {};

	buffer_append_string(&title, table->title ?: key_title(table->source->key));
	vector_foreach(letter, &title)
		*letter = toupper(*letter);
	if (table->columns == COLUMNS_SELF_TOTAL)
		buffer_printf(&title, " by %s", browser->view.sorts_by_total ? "total" : "self");
	if (height < table->count)
		buffer_printf(&title, ", %zu-%zu of %zu", first + 1, first + height, table->count);
	sheet_write_heading(&browser->page.sheet, table->columns, buffer_string(&title));
}

/* The row is written without styles, which would end its reverse video. */
static void cursor_row_write(const struct sheet *sheet, enum columns columns,
			     const struct rank *rank, uint64_t full)
{
	_cleanup_(freep) char *line = NULL;
	struct sheet plain = *sheet;
	size_t size;

	plain.terminal.has_colour = false;
	plain.out = xopen_memstream(&line, &size);
	sheet_write_row(&plain, columns, rank, full, "");
	fclose(plain.out);
	line[strcspn(line, "\n")] = 0;
	fputs(REVERSE, sheet->out);
	bar_write(&sheet->terminal, line, "", sheet->out);
}

static void table_write(struct browser *browser, size_t number, size_t height)
{
	struct position *position = browser_position(browser);
	const struct table *table = &browser->page.tables[number];
	size_t *first = &position->first_rows[number], cursor = position->rows[number];
	struct sheet *sheet = &browser->page.sheet;
	uint64_t full = 0;

	*first = MIN(MIN(*first, cursor), table->count - height);
	*first = MAX(*first + height, cursor + 1) - height;
	if (number == position->table)
		browser->page_step = height;
	for (size_t i = *first; i < *first + height; i++)
		full = MAX(full, table->items[i].total[SIDE_NOW]);
	fputc('\n', sheet->out);
	heading_write(browser, table, *first, height);
	for (size_t i = *first; i < *first + height; i++) {
		if (number == position->table && i == cursor)
			cursor_row_write(sheet, table->columns, &table->items[i], full);
		else
			sheet_write_row(sheet, table->columns, &table->items[i], full, "");
	}
}

/*
 * Shares @room lines out, a row at a time. Functions get three rows for each that another table
 * gets. The cursor's table is served first, so a very low terminal has that one alone.
 */
static void heights_choose(struct browser *browser, size_t room, size_t *heights)
{
	const struct page *page = &browser->page;

	for (size_t before = SIZE_MAX; room < before;) {
		before = room;
		for (size_t i = 0; i < page->table_count; i++) {
			size_t number = (browser_position(browser)->table + i) % page->table_count;
			const struct table *table = &page->tables[number];
			size_t overhead = heights[number] ? 0 : TABLE_OVERHEAD;
			size_t step =
				heights[number] && table->columns == COLUMNS_SELF_TOTAL ? 3 : 1;

			step = MIN(MIN(step, table->count - heights[number]),
				   room - MIN(room, overhead));
			heights[number] += step;
			room -= step ? step + overhead : 0;
		}
	}
}

static const char *emptiness_explain(struct browser *browser)
{
	const struct page *page = &browser->page;

	for (size_t i = 0; i < page->table_count; i++)
		if (page->tables[i].count)
			return NULL;
	if (*browser_position(browser)->search)
		return "Nothing fits the search. Esc ends it.";
	if (page->function)
		return "It has neither callers nor callees.";
	if (browser->depth)
		return "It has no recent samples. Esc goes back.";
	return profile_sample_count(browser->profile) ? "The filters leave no recent sample." :
							"There are no recent samples.";
}

static void page_write(struct browser *browser, size_t room, FILE *out)
{
	size_t heights[MAX_PAGE_TABLES] = {}, used;
	struct page *page = &browser->page;
	struct sheet *sheet = &page->sheet;

	sheet->out = out;
	used = sheet_write_header(sheet, &browser->view);
	if (page->function) {
		fputc('\n', out);
		sheet_write_heading(sheet, COLUMNS_SELF_TOTAL, "FUNCTION");
		sheet_write_row(sheet, COLUMNS_SELF_TOTAL, page->function, sheet->whole, "");
		used += TABLE_OVERHEAD + 1;
	}
	heights_choose(browser, room - MIN(room, used), heights);
	for (size_t i = 0; i < page->table_count; i++)
		if (heights[i])
			table_write(browser, i, heights[i]);
	if (emptiness_explain(browser)) {
		fputc('\n', out);
		sheet_write_line(sheet, STYLE_PLAIN, emptiness_explain(browser));
	}
}

/* Writes exactly @room lines. */
static void body_write(struct browser *browser, size_t room, FILE *out)
{
	const struct terminal *terminal = &browser->view.terminal;
	_cleanup_(freep) char *text = NULL;
	size_t size;
	FILE *body = xopen_memstream(&text, &size);

	title_write(browser, body);
	if (browser->mode == BROWSER_HELP) {
		fputc('\n', body);
		for (size_t i = 0; i < ARRAY_SIZE(help_lines); i++) {
			terminal_put_start(terminal, help_lines[i], terminal->columns, body);
			fputc('\n', body);
		}
	} else if (browser->page.profile) {
		page_write(browser, room - MIN(room, 1), body);
	} else {
		terminal_put_line(terminal, STYLE_PLAIN, "Sampling...", body);
	}
	fclose(body);
	for (char *rest = text; room; room--)
		fprintf(out, "%s\n", strsep(&rest, "\n") ?: "");
}

/* Breaks the lines at spaces. The last is shortened. */
static void notice_write(const struct terminal *terminal, const char *notice, FILE *out)
{
	for (size_t line = 1; *notice; line++) {
		const char *space = line < MAX_NOTICE_LINES && strlen(notice) > terminal->columns ?
					    memrchr(notice, ' ', terminal->columns + 1) :
					    NULL;
		size_t size = space ? (size_t)(space - notice) : strlen(notice);
		_cleanup_(freep) char *part = xasprintf("%.*s", (int)size, notice);

		terminal_put_line(terminal, STYLE_YELLOW, part, out);
		notice += size + (space != NULL);
	}
}

static void keys_write(struct browser *browser, FILE *out)
{
	const struct terminal *terminal = &browser->view.terminal;
	const char *search = browser_position(browser)->search;
	_cleanup_(freep) char *line = NULL;

	if (browser->mode == BROWSER_HELP)
		line = xstrdup("Press any key to go back");
	else if (browser->mode == BROWSER_SEARCH)
		line = xasprintf("Search: %s_   Enter keeps it, Esc ends it", search);
	else if (*search)
		line = xasprintf("Search: %s   Enter open  Esc end the search  ? help  q quit",
				 search);
	else if (terminal->columns < 79)
		line = xstrdup("? help  q quit");
	else
		line = xasprintf(
			"Enter open  %s  / find  s sort  l lang  p %s  w save  ? help  q quit",
			browser->depth ? "Esc back" : "Tab next",
			browser->is_paused ? "go on" : "pause");
	terminal_put_line(terminal, browser->mode == BROWSER_SEARCH ? STYLE_BOLD : STYLE_FAINT,
			  line, out);
}

char *browser_draw(struct browser *browser, const char *notice)
{
	size_t rows = browser->view.terminal.rows, foot_size, size;
	_cleanup_(freep) char *foot = NULL;
	FILE *out = xopen_memstream(&foot, &foot_size);
	char *frame = NULL;

	if (notice)
		notice_write(&browser->view.terminal, notice, out);
	else
		fputc('\n', out);
	keys_write(browser, out);
	fclose(out);

	out = xopen_memstream(&frame, &size);
	body_write(browser, rows - MIN(rows, lines_count(foot)), out);
	fputs(foot, out);
	fclose(out);
	return frame;
}

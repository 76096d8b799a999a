#include "daemon/views/sheet.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/resident.h"

#define MAX_CELLS 4
#define NARROWEST_NAME 24
#define NOISE_MARK "~"

struct cell {
	struct phrase phrase;
	bool is_share;
};

void sheet_init(struct sheet *sheet, const struct profile *profile, const struct view *view,
		FILE *out)
{
	struct profile_type type = profile->types[profile->default_type];
	const char *unit = profile_string(profile, type.unit);
	const struct ranking *ranking = &sheet->ranking;
	size_t columns = view->terminal.columns, numbers;
	bool is_difference, is_rounded;
	uint64_t largest;

	*sheet = (struct sheet){ .profile = profile, .terminal = view->terminal, .out = out };
	ranking_make(&sheet->ranking, profile, view);
	is_difference = ranking->is_difference;
	largest = MAX(ranking->sums[SIDE_NOW], ranking->sums[SIDE_BASE]);
	sheet->whole = ranking->sums[is_difference ? SIDE_BASE : SIDE_NOW];
	/* CPU time is a count of equal samples. A wait or an allocation has a size of its own. */
	is_rounded = is_difference || text_after(profile_string(profile, type.name), "cpu");
	sheet->scale = is_rounded ? noise_scale(ranking->noise, unit, largest) :
				    scale_choose(unit, largest);
	sheet->share_decimals = is_rounded ? noise_share_decimals(ranking->noise, sheet->whole) : 1;
	sheet->value_width =
		(int)MAX(strlen(scale_format(sheet->scale, (int64_t)largest, is_difference).text),
			 strlen("CHANGE"));
	sheet->share_width = (int)MAX(
		is_difference + strlen(share_format_rounded((int64_t)largest, sheet->whole,
							    is_difference, sheet->share_decimals)
					       .text),
		strlen("TOTAL%"));

	numbers = 2 * (size_t)(sheet->value_width + sheet->share_width + 2);
	if (columns && columns < numbers + NARROWEST_NAME)
		sheet->value_width = 0;
	else if (columns >= numbers + NARROWEST_NAME + 12)
		sheet->bar_width = MIN((columns - numbers) / 5, 20);
}

void sheet_deinit(struct sheet *sheet)
{
	ranking_deinit(&sheet->ranking);
}

/* Returns the number of columns written. */
static size_t cells_write(const struct sheet *sheet, const struct cell *cells, size_t count)
{
	int used = 0;

	for (const struct cell *cell = cells; cell < cells + count; cell++)
		if (cell->is_share || sheet->value_width)
			used += fprintf(sheet->out, "%*s ",
					cell->is_share ? sheet->share_width : sheet->value_width,
					cell->phrase.text);
	return used + fprintf(sheet->out, " ");
}

static size_t columns_left(const struct sheet *sheet, size_t used)
{
	return sheet->terminal.columns - MIN(sheet->terminal.columns, used);
}

static size_t cell_count(const struct sheet *sheet, enum columns columns)
{
	return columns == COLUMNS_SELF_TOTAL ||
			       (columns == COLUMNS_SIDES && sheet->ranking.is_difference) ?
		       MAX_CELLS :
		       2;
}

void sheet_write_heading(const struct sheet *sheet, enum columns columns, const char *title)
{
	static const struct cell functions[] = { { { "SELF" }, false },
						 { { "SELF%" }, true },
						 { { "TOTAL" }, false },
						 { { "TOTAL%" }, true } };
	static const struct cell changes[] = { { { "CHANGE" }, false },
					       { { "SHARE" }, true },
					       { { "BASE" }, false },
					       { { "NOW" }, false } };
	_cleanup_(vector_freep) struct buffer inert = {};
	size_t used;

	terminal_set_style(&sheet->terminal, STYLE_BOLD, sheet->out);
	used = cells_write(sheet,
			   columns == COLUMNS_SELF_TOTAL ? functions :
			   sheet->ranking.is_difference	 ? changes :
							   functions + 2,
			   cell_count(sheet, columns));
	if (sheet->bar_width && columns != COLUMNS_TOTAL)
		used += fprintf(sheet->out, "%*s ", (int)sheet->bar_width, "");
	text_append_inert(&inert, title, PROFILE_MAX_STRING);
	terminal_put_start(&sheet->terminal, buffer_string(&inert), columns_left(sheet, used),
			   sheet->out);
	terminal_set_style(&sheet->terminal, STYLE_PLAIN, sheet->out);
	fputc('\n', sheet->out);
}

static void change_cells(struct sheet *sheet, const uint64_t *sides, struct cell *cells)
{
	bool is_difference = sheet->ranking.is_difference;
	int64_t change = sides_change(sides);
	bool is_noise = change && sheet->whole && ranking_is_noise(&sheet->ranking, sides);

	cells[0] = (struct cell){ scale_format(sheet->scale, change, is_difference), false };
	cells[1] = (struct cell){ .is_share = true };
	snprintf(cells[1].phrase.text, sizeof(cells[1].phrase.text), "%s%.60s",
		 is_noise ? NOISE_MARK : "",
		 share_format_rounded(change, sheet->whole, is_difference, sheet->share_decimals)
			 .text);
	sheet->has_marked_noise |= is_noise;
}

size_t sheet_write_change(struct sheet *sheet, const uint64_t *sides)
{
	struct cell cells[2];

	change_cells(sheet, sides, cells);
	return cells_write(sheet, cells, ARRAY_SIZE(cells));
}

static size_t bar_write(const struct sheet *sheet, const struct rank *rank, uint64_t full)
{
	int64_t self = sides_change(rank->self), total = sides_change(rank->total);
	enum style style = rank->self_is_noise && rank->total_is_noise ? STYLE_FAINT :
			   !sheet->ranking.is_difference	       ? STYLE_YELLOW :
			   (rank->self_is_noise ? total : self) > 0    ? STYLE_RED :
									 STYLE_BLUE;

	terminal_set_style(&sheet->terminal, style, sheet->out);
	terminal_bar(&sheet->terminal, sheet->bar_width,
		     (double)magnitude(self) / (double)(full ?: 1),
		     (double)magnitude(total) / (double)(full ?: 1), sheet->out);
	terminal_set_style(&sheet->terminal, STYLE_PLAIN, sheet->out);
	fputc(' ', sheet->out);
	return sheet->bar_width + 1;
}

/* Makes "void com.example.Shop.price(int)" into "c.e.Shop.price", or else "Shop.price". */
static void java_name_shorten(struct buffer *name, size_t room)
{
	char *text = buffer_string(name), *out = text;
	const char *in, *end = text + (strcspn(text, "(") ?: name->count);
	const char *space = memrchr(text, ' ', end - text);

	for (in = space && space + 1 < end ? space + 1 : text; islower((uint8_t)*in);) {
		const char *dot = in + strcspn(in, "./");

		if (dot >= end)
			break;
		*out++ = *in;
		*out++ = *dot;
		in = dot + 1;
	}
	if ((size_t)(out - text + (end - in)) > room)
		out = text;
	memmove(out, in, end - in);
	name->count = out - text + (end - in);
}

/* The remark gets what the name leaves, and at least a third. */
static void name_write(const struct sheet *sheet, const struct rank *rank, size_t columns)
{
	const struct terminal *terminal = &sheet->terminal;
	size_t kept = rank->remark && terminal->columns ? terminal_width(rank->remark) + 2 : 0;
	size_t room = columns - MIN(kept, columns / 3);
	_cleanup_(vector_freep) struct buffer name = {};

	text_append_inert(&name, rank->name, sheet->longest_name ?: SIZE_MAX);
	if (name.count < strlen(rank->name))
		buffer_append_string(&name, "...");
	if (terminal->columns && terminal_width(buffer_string(&name)) > room &&
	    (rank->kind == FRAME_KIND_JAVA || rank->kind == FRAME_KIND_JIT))
		java_name_shorten(&name, room);
	columns -= terminal_put(terminal, buffer_string(&name), room, sheet->out);
	if (rank->remark && (!terminal->columns || columns >= MIN(kept, 8))) {
		fputs("  ", sheet->out);
		terminal_set_style(terminal, STYLE_FAINT, sheet->out);
		terminal_put_start(terminal, rank->remark, columns - MIN(columns, 2), sheet->out);
		terminal_set_style(terminal, STYLE_PLAIN, sheet->out);
	}
	fputc('\n', sheet->out);
}

void sheet_write_row(struct sheet *sheet, enum columns columns, const struct rank *rank,
		     uint64_t full, const char *prefix)
{
	struct cell cells[MAX_CELLS];
	size_t used;

	change_cells(sheet, columns == COLUMNS_SELF_TOTAL ? rank->self : rank->total, cells);
	if (columns == COLUMNS_SELF_TOTAL)
		change_cells(sheet, rank->total, cells + 2);
	for (size_t i = 2; columns == COLUMNS_SIDES && i < MAX_CELLS; i++) {
		int64_t value = (int64_t)rank->total[i == 2 ? SIDE_BASE : SIDE_NOW];

		cells[i] = (struct cell){ scale_format(sheet->scale, value, false), false };
	}
	used = cells_write(sheet, cells, cell_count(sheet, columns));
	if (sheet->bar_width && columns != COLUMNS_TOTAL)
		used += bar_write(sheet, rank, full);
	used += terminal_put_start(&sheet->terminal, prefix, columns_left(sheet, used), sheet->out);
	name_write(sheet, rank, columns_left(sheet, used));
}

void sheet_write_line(const struct sheet *sheet, enum style style, const char *text)
{
	terminal_put_line(&sheet->terminal, style, text, sheet->out);
}

void sheet_write_legend(const struct sheet *sheet)
{
	if (sheet->has_marked_noise)
		sheet_write_line(sheet, STYLE_FAINT, NOISE_MARK " is within sampling noise");
}

static void total_append(const struct sheet *sheet, struct buffer *line)
{
	const struct profile *profile = sheet->profile;
	struct profile_type type = profile->types[profile->default_type];
	const char *name = profile_string(profile, type.name);
	const uint64_t *sums = sheet->ranking.sums;
	uint32_t counted = profile_find_type(profile, "samples");
	int64_t samples = 0, change = sides_change(sums);

	buffer_printf(line, "Total %s: %s", name,
		      scale_format(sheet->scale, (int64_t)sums[SIDE_NOW], false).text);
	if (sheet->ranking.is_difference) {
		buffer_printf(
			line, ", against %s in the base: %s (%s)%s",
			scale_format(sheet->scale, (int64_t)sums[SIDE_BASE], false).text,
			scale_format(sheet->scale, change, true).text,
			share_format_rounded(change, sheet->whole, true, sheet->share_decimals)
				.text,
			change && ranking_is_noise(&sheet->ranking, sums) ? ", within noise" : "");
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

size_t sheet_write_header(struct sheet *sheet, const struct view *view)
{
	_cleanup_(vector_freep) struct buffer total = {};
	_cleanup_(freep) char *base = xasprintf("Base: %s", view->base_title ?: "");
	struct resident_text resident = resident_describe(sheet->profile);

	if (view->title)
		sheet_write_line(sheet, STYLE_PLAIN, view->title);
	if (view->base_title)
		sheet_write_line(sheet, STYLE_PLAIN, base);
	total_append(sheet, &total);
	sheet_write_line(sheet, STYLE_BOLD, buffer_string(&total));
	if (*resident.text)
		sheet_write_line(sheet, STYLE_PLAIN, resident.text);
	return 1 + (view->title != NULL) + (view->base_title != NULL) + (*resident.text != 0);
}

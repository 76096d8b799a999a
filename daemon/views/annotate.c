/* Writes source files, from the hottest, with self and total values beside their lines. */
#include <ctype.h>

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/views/formats.h"
#include "daemon/views/line_counts.h"
#include "daemon/views/sources.h"
#include "proto/profile/quantity.h"
#include "proto/profile/resident.h"

/* Unless a context is asked for, a file with at most this many lines is shown whole. */
#define LONGEST_WHOLE_FILE 300
#define DEFAULT_CONTEXT 5

#define MAX_FILES 1000
#define MAX_LINE_SIZE KIB
#define HOTTEST_LINES 10
#define TAB_WIDTH 8
#define MAX_FUNCTIONS_TRIED 10
#define MAX_WORDS 8

/* A line with at least 1/20 of the total is highlighted. */
#define HOT_DIVISOR 20

struct annotator {
	const struct profile *profile;
	const struct view *view;
	struct line_counts counts;
	struct scale scale;
	int width;
	struct buffer line;
	FILE *out;
};

static void annotator_deinit(struct annotator *annotator)
{
	line_counts_deinit(&annotator->counts);
	vector_free(&annotator->line);
}

static struct phrase value_format(const struct annotator *annotator, uint64_t value)
{
	return value ? scale_format(annotator->scale, (int64_t)value, false) :
		       (struct phrase){ "." };
}

/* Returns the number of columns written. */
static size_t tally_write(const struct annotator *annotator, struct tally tally)
{
	return fprintf(annotator->out, "%*s %*s ", annotator->width,
		       value_format(annotator, tally.self).text, annotator->width,
		       value_format(annotator, tally.total).text);
}

static void heading_write(const struct annotator *annotator, const char *title)
{
	terminal_set_style(&annotator->view->terminal, STYLE_BOLD, annotator->out);
	fprintf(annotator->out, "%*s %*s %s", annotator->width, "SELF", annotator->width, "TOTAL",
		title);
	terminal_set_style(&annotator->view->terminal, STYLE_PLAIN, annotator->out);
	fputc('\n', annotator->out);
}

struct hot_line {
	const struct file_count *file;
	const struct line_count *line;
};

static void hottest_write(const struct annotator *annotator)
{
	_cleanup_(vector_freep) VECTOR(struct hot_line) lines = {};
	_cleanup_(vector_freep) struct u64_vector weights = {};
	_cleanup_(vector_freep) struct u32_vector order = {};

	vector_foreach(file, &annotator->counts.files)
		vector_foreach(line, &file->lines) {
			if (!line->tally.self)
				continue;
			vector_push(&lines, (struct hot_line){ file, line });
			vector_push(&weights, line->tally.self);
		}
	if (!lines.count)
		return;
	u64_vector_rank(&weights, &order);
	fputc('\n', annotator->out);
	heading_write(annotator, " HOTTEST LINES");
	for (size_t i = 0; i < MIN(lines.count, HOTTEST_LINES); i++) {
		const struct hot_line *hot = &lines.items[order.items[i]];
		_cleanup_(freep) char *text =
			xasprintf(" %s:%u  %s", text_base_name(hot->file->path), hot->line->line,
				  hot->line->function);
		size_t columns = annotator->view->terminal.columns;

		columns -= MIN(columns, 2 * (size_t)annotator->width + 2);
		tally_write(annotator, hot->line->tally);
		terminal_put_start(&annotator->view->terminal, text, columns, annotator->out);
		fputc('\n', annotator->out);
	}
}

static size_t lines_count(const struct buffer *text)
{
	size_t count = text->count && *vector_last(text) != '\n';

	vector_foreach(byte, text)
		count += *byte == '\n';
	return count;
}

static bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

static bool has_word(const struct buffer *text, const char *word, size_t size)
{
	const char *start = (const char *)text->items, *end = start + text->count;

	for (const char *at = start; (at = memmem(at, end - at, word, size)); at += size)
		if ((at == start || !is_in_word(at[-1])) &&
		    (at + size == end || !is_in_word(at[size])))
			return true;
	return false;
}

/* The path of a Go package does not count, since its users name it too. */
static bool is_mentioned(const char *function, const struct buffer *text)
{
	const char *slash = strrchr(function, '/');
	const char *name = slash ? slash + strcspn(slash, ".") : function;

	for (size_t words = 0; *name && words < MAX_WORDS;) {
		size_t size = 0;

		while (is_in_word(name[size]))
			size++;
		if (size && has_word(text, name, size))
			return true;
		words += size != 0;
		name += size ?: 1;
	}
	return false;
}

/*
 * Whether @source mentions none of the file's functions: many projects have a util.c. Names such
 * as <module> and [unknown] occur in no source, and are not tried.
 */
static bool is_another_file(const struct file_count *file, const struct source *source)
{
	const char *last = NULL;
	size_t tried = 0;

	vector_foreach(line, &file->lines) {
		if (line->function == last || !is_in_word(*line->function) ||
		    strchr(line->function, ' '))
			continue;
		last = line->function;
		if (is_mentioned(last, &source->text))
			return false;
		if (++tried == MAX_FUNCTIONS_TRIED)
			break;
	}
	return tried;
}

static const char *source_check(struct source *source, const void *context)
{
	const struct file_count *file = context;

	if (lines_count(&source->text) < vector_last(&file->lines)->line)
		return "the file that was found is too short";
	if (source->is_guess && is_another_file(file, source))
		return "the file that was found has other functions";
	return NULL;
}

/* Replaces @out with @text, inert and with its tabs expanded. @text is split in place. */
static void text_prepare(struct buffer *out, char *text)
{
	size_t length = strlen(text), width = 0;

	if (length && text[length - 1] == '\r')
		text[length - 1] = 0;
	out->count = 0;
	for (const char *piece; out->count < MAX_LINE_SIZE && (piece = strsep(&text, "\t"));) {
		size_t start = out->count;

		text_append_inert(out, piece, MAX_LINE_SIZE - start);
		width += terminal_width(buffer_string(out) + start);
		for (bool is_due = text; is_due; is_due = ++width % TAB_WIDTH)
			vector_push(out, ' ');
	}
	if (length > MAX_LINE_SIZE)
		buffer_append_string(out, "...");
}

static void line_write(struct annotator *annotator, size_t number, struct tally tally, char *text)
{
	const struct terminal *terminal = &annotator->view->terminal;
	bool is_hot = tally.self && tally.self >= annotator->counts.sum / HOT_DIVISOR;
	size_t used;

	text_prepare(&annotator->line, text);
	terminal_set_style(terminal,
			   is_hot      ? STYLE_RED :
			   tally.total ? STYLE_YELLOW :
					 STYLE_FAINT,
			   annotator->out);
	used = tally_write(annotator, tally);
	used += fprintf(annotator->out, "%5zu%s", number, annotator->line.count ? "  " : "");
	if (!tally.total)
		terminal_set_style(terminal, STYLE_PLAIN, annotator->out);
	terminal_put_start(terminal, buffer_string(&annotator->line),
			   terminal->columns - MIN(terminal->columns, used), annotator->out);
	terminal_set_style(terminal, STYLE_PLAIN, annotator->out);
	fputc('\n', annotator->out);
}

static void lines_write(struct annotator *annotator, const struct file_count *file,
			struct buffer *source)
{
	size_t count = lines_count(source), context = annotator->view->context, next = 0, last = 0;
	char *rest = buffer_string(source);
	bool was_shown = true;

	context = context ? context - 1 : count > LONGEST_WHOLE_FILE ? DEFAULT_CONTEXT : count;
	rest = (char *)text_after(rest, "\ufeff") ?: rest;
	for (size_t number = 1; number <= count && rest; number++) {
		const struct line_count *coming =
			next < file->lines.count ? &file->lines.items[next] : NULL;
		bool is_shown = (coming && coming->line - number <= context) ||
				(last && number - last <= context);
		bool is_counted = coming && coming->line == number;
		char *text = strsep(&rest, "\n");

		if (is_shown)
			line_write(annotator, number, is_counted ? coming->tally : (struct tally){},
				   text);
		else if (was_shown)
			fprintf(annotator->out, "%*s\n", 2 * annotator->width + 7, "...");
		was_shown = is_shown;
		next += is_counted;
		last = is_counted ? number : last;
	}
}

/* Returns NULL, or why the file is skipped. */
static const char *file_write(struct annotator *annotator, const struct file_count *file)
{
	static const struct string_vector no_folders;
	const struct view *view = annotator->view;
	uint64_t sum = annotator->counts.sum, recorded = profile_end(annotator->profile);
	_cleanup_(source_deinit) struct source source;
	const struct source_search search = { .path = file->path,
					      .folders = view->source_folders ?: &no_folders,
					      .check = source_check,
					      .context = file };
	const char *why = source_find(&search, &source);
	FILE *out = annotator->out;

	if (why)
		return why;
	fputc('\n', out);
	terminal_set_style(&view->terminal, STYLE_BOLD, out);
	fputs(file->path, out);
	terminal_set_style(&view->terminal, STYLE_PLAIN, out);
	fprintf(out, ": %s self (%s), %s total (%s)\n",
		scale_format(annotator->scale, (int64_t)file->tally.self, false).text,
		share_format((int64_t)file->tally.self, sum, false).text,
		value_format(annotator, file->tally.total).text,
		share_format((int64_t)file->tally.total, sum, false).text);
	if (source.is_guess) {
		annotator->line.count = 0;
		text_append_inert(&annotator->line, source.path, PROFILE_MAX_STRING);
		fprintf(out, "Read from %s\n", buffer_string(&annotator->line));
	}
	if (annotator->profile->time && source.modified > recorded)
		fputs("It was written after the recording, so its lines may have moved.\n", out);
	heading_write(annotator, " LINE");
	lines_write(annotator, file, &source.text);
	return NULL;
}

static void header_write(struct annotator *annotator, size_t type)
{
	const struct profile *profile = annotator->profile;
	const struct line_counts *counts = &annotator->counts;
	struct resident_text resident = resident_describe(profile);

	text_append_inert(&annotator->line, annotator->view->title ?: "", PROFILE_MAX_STRING);
	if (annotator->line.count)
		fprintf(annotator->out, "%s\n", buffer_string(&annotator->line));
	if (*resident.text)
		fprintf(annotator->out, "%s\n", resident.text);
	fprintf(annotator->out, "Total %s: %s", profile_string(profile, profile->types[type].name),
		scale_format(annotator->scale, (int64_t)counts->sum, false).text);
	if (counts->without_line)
		fprintf(annotator->out, ", of which %s (%s) in stacks without line numbers",
			value_format(annotator, counts->without_line).text,
			share_format((int64_t)counts->without_line, counts->sum, false).text);
	fputc('\n', annotator->out);
	if (counts->passed_up)
		fprintf(annotator->out,
			"SELF includes %s (%s) in callees that have no line numbers.\n",
			value_format(annotator, counts->passed_up).text,
			share_format((int64_t)counts->passed_up, counts->sum, false).text);
}

static void skipped_write(const struct annotator *annotator, const struct string_vector *reasons)
{
	fputc('\n', annotator->out);
	heading_write(annotator, " SKIPPED");
	for (size_t i = 0; i < reasons->count; i++) {
		if (!reasons->items[i])
			continue;
		tally_write(annotator, annotator->counts.files.items[i].tally);
		fprintf(annotator->out, " %s: %s\n", annotator->counts.files.items[i].path,
			reasons->items[i]);
	}
}

void annotate_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(annotator_deinit) struct annotator annotator = { .profile = profile,
								   .view = view,
								   .out = out };
	_cleanup_(vector_freep) struct string_vector reasons = {};
	size_t type = view_count_type(view, profile), skipped = 0;
	const struct line_counts *counts = &annotator.counts;
	const char *first_skipped = NULL;

	line_counts_make(&annotator.counts, profile, type);
	annotator.scale =
		scale_choose(profile_string(profile, profile->types[type].unit), counts->sum);
	annotator.width = (int)strlen(value_format(&annotator, counts->sum).text);
	annotator.width = MAX(annotator.width, (int)strlen("TOTAL"));
	header_write(&annotator, type);
	hottest_write(&annotator);
	vector_foreach(file, &counts->files) {
		const char *why = reasons.count < MAX_FILES ? file_write(&annotator, file) :
							      "not among the hottest 1,000";

		vector_push(&reasons, why);
		skipped += why != NULL;
		first_skipped = first_skipped ?: why ? file->path : NULL;
	}
	if (skipped)
		skipped_write(&annotator, &reasons);
	if (skipped && !view->note)
		view->note = xasprintf(
			"skipped %s%s; give the folder of the source with --source-dir",
			first_skipped, skipped > 1 ? " and the other files under SKIPPED" : "");
	else if (counts->sum && !counts->files.count && !view->note)
		view->note = xstrdup("no frame has a line number; build the program with -g");
}

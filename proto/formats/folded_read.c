/* Reads lines of root;...;leaf COUNT. If all have two counts, the first is that of a base. */
#include <ctype.h>
#include <errno.h>

#include "base/text.h"
#include "proto/formats/read.h"

#define KERNEL_SUFFIX "_[k]"

struct span {
	const char *start;
	const char *end;
};

struct reader {
	struct profile *profile;
	struct interner frames; /* numbered as the profile's locations */
	struct u32_vector stack;
	uint32_t no_labels;
	uint64_t sum;
};

static void reader_deinit(struct reader *reader)
{
	profile_destroy(reader->profile);
	interner_deinit(&reader->frames);
	vector_free(&reader->stack);
}

static size_t span_size(struct span span)
{
	return span.end - span.start;
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t' || c == '\r';
}

static void span_trim_end(struct span *span)
{
	while (span_size(*span) && is_blank(span->end[-1]))
		span->end--;
}

/* Takes the next line off @text. */
static struct span line_take(struct span *text, char line_end)
{
	const char *newline = memchr(text->start, line_end, span_size(*text));
	struct span line = { text->start, newline ?: text->end };

	text->start = newline ? newline + 1 : text->end;
	span_trim_end(&line);
	return line;
}

/* Takes the last word off @line if it is a count, such as 12 or 12.0. A huge one is INT64_MAX. */
static bool count_take(struct span *line, int64_t *ret)
{
	const char *word = line->end, *at;
	int64_t count = 0;

	while (word > line->start && !is_blank(word[-1]))
		word--;
	for (at = word; at < line->end && isdigit((unsigned char)*at); at++)
		count = count >= INT64_MAX / 10 ? INT64_MAX : 10 * count + (*at - '0');
	if (at == word || word == line->start)
		return false;
	if (at < line->end && *at == '.')
		for (at++; at < line->end && *at == '0';)
			at++;
	if (at != line->end)
		return false;
	line->end = word;
	span_trim_end(line);
	*ret = count;
	return true;
}

/* Comments begin with "# ". So may a process's name, but then a ";" and a stack follow. */
static bool is_comment(struct span line)
{
	int64_t count;

	return !span_size(line) ||
	       (*line.start == '#' &&
		!(memchr(line.start, ';', span_size(line)) && count_take(&line, &count)));
}

static bool has_two_counts(struct span text, char line_end)
{
	while (span_size(text)) {
		struct span line = line_take(&text, line_end);
		int64_t count, base;

		if (!is_comment(line) && !(count_take(&line, &count) && count_take(&line, &base)))
			return false;
	}
	return true;
}

static uint32_t location_find(struct reader *reader, struct span name)
{
	struct profile *profile = reader->profile;
	uint32_t number = interner_add(&reader->frames, name.start, span_size(name));
	struct profile_location location = { .mapping = PROFILE_NONE };
	struct profile_function function = {};
	struct profile_line line = {};

	if (number < profile->locations.count)
		return number;
	if (span_size(name) > strlen(KERNEL_SUFFIX) &&
	    memcmp(name.end - strlen(KERNEL_SUFFIX), KERNEL_SUFFIX, strlen(KERNEL_SUFFIX)) == 0) {
		struct profile_mapping kernel = { .start = PROFILE_KERNEL_START,
						  .limit = UINT64_MAX,
						  .path = profile_add_string(profile, "[kernel]"),
						  .is_kernel = true };

		location.mapping = profile_add_mapping(profile, &kernel);
		name.end -= strlen(KERNEL_SUFFIX);
	}
	function.name = profile_add_bytes(profile, name.start, span_size(name)) ?:
				profile_add_string(profile, "[unnamed]");
	line.function = interner_add(&profile->functions, &function, sizeof(function));
	location.lines = profile_add_lines(profile, &line, 1);
	return profile_add_location(profile, location);
}

static int stack_read(struct reader *reader, struct span line)
{
	reader->stack.count = 0;
	for (const char *separator = line.end; separator; line.end = separator) {
		separator = memrchr(line.start, ';', span_size(line));
		if (reader->stack.count == READ_MAX_DEPTH)
			return -ELOOP;
		vector_push(
			&reader->stack,
			location_find(reader, (struct span){ separator ? separator + 1 : line.start,
							     line.end }));
	}
	return 0;
}

static uint32_t base_labels(struct profile *profile)
{
	struct profile_label label = { .key = profile_add_string(profile, PROFILE_BASE_KEY) };

	label.text = profile_add_string(profile, "true");
	return profile_add_labels(profile, &label, 1);
}

static int line_read(struct reader *reader, struct span line, bool has_base)
{
	struct profile *profile = reader->profile;
	struct u32_vector *stack = &reader->stack;
	int64_t count, base = 0;
	int err;

	if (!count_take(&line, &count) || (has_base && !count_take(&line, &base)))
		return -EBADMSG;
	if (!profile_sum_add(&reader->sum, count) || !profile_sum_add(&reader->sum, base))
		return -EOVERFLOW;
	err = stack_read(reader, line);
	if (!err && count)
		profile_add_sample(profile, reader->no_labels, stack->items, stack->count, &count);
	if (!err && base)
		profile_add_sample(profile, base_labels(profile), stack->items, stack->count,
				   &(int64_t){ -base });
	return err;
}

int folded_read(const struct buffer *file, size_t limit, struct profile **ret, size_t *bad_line)
{
	_cleanup_(reader_deinit) struct reader reader = { .profile = profile_create() };
	const char *start = file->items ? (const char *)file->items : "";
	struct span text = { start, start + file->count };
	struct profile *profile = reader.profile;
	char line_end = memchr(start, '\n', file->count) ? '\n' : '\r';
	bool has_base;

	if (span_size(text) >= strlen("\ufeff") && memcmp(start, "\ufeff", strlen("\ufeff")) == 0)
		text.start += strlen("\ufeff");
	has_base = has_two_counts(text, line_end);
	profile->types[profile->type_count++] = profile_type(profile, "samples", "count");
	reader.no_labels = profile_add_labels(profile, NULL, 0);
	for (size_t number = 1; span_size(text); number++) {
		struct span line = line_take(&text, line_end);
		int err;

		if (is_comment(line))
			continue;
		err = line_read(&reader, line, has_base);
		if (!err && profile_memory(profile) + interner_memory(&reader.frames) > limit)
			err = -EFBIG;
		if (err) {
			*bad_line = number;
			return err;
		}
	}
	*ret = TAKE_PTR(reader.profile);
	return 0;
}

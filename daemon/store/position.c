#include "daemon/store/position.h"

#include <zlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define END_FORMAT "end %08lx\n"

/* Sums of such numbers cannot overflow. */
#define MAX_NUMBER (1UL << 60)

void position_deinit(struct position *position)
{
	vector_foreach(progress, &position->begun)
		vector_free(&progress->done);
	vector_free(&position->begun);
	vector_free(&position->pending);
	position->next = 0;
}

static void ranges_format(const struct ranges *ranges, struct buffer *out)
{
	vector_foreach(range, ranges)
		buffer_printf(out, " %lu-%lu", range->first, range->end - 1);
	vector_push(out, '\n');
}

void position_format(const struct position *position, struct buffer *out)
{
	size_t start = out->count;

	buffer_printf(out, "next %lu\nowed", position->next);
	ranges_format(&position->pending, out);
	vector_foreach(progress, &position->begun) {
		buffer_printf(out, "begun %lu", progress->sequence);
		ranges_format(&progress->done, out);
	}
	buffer_printf(out, END_FORMAT, crc32_z(0, out->items + start, out->count - start));
}

static bool number_parse(const char *word, uint64_t *ret)
{
	return word && text_to_u64(word, ret) && *ret < MAX_NUMBER;
}

static bool ranges_parse(char *words, struct ranges *ranges)
{
	for (char *word; (word = strsep(&words, " "));) {
		uint64_t first, last;

		if (!number_parse(strsep(&word, "-"), &first) || !number_parse(word, &last) ||
		    first > last || (ranges->count && first < vector_last(ranges)->end))
			return false;
		ranges_add(ranges, (struct range){ first, last + 1 });
	}
	return true;
}

static bool line_parse(char *line, struct position *position)
{
	const char *keyword = strsep(&line, " ");
	uint64_t sequence;

	if (text_equal(keyword, "next"))
		return number_parse(line, &position->next);
	if (text_equal(keyword, "owed"))
		return ranges_parse(line, &position->pending);
	if (!text_equal(keyword, "begun") || !number_parse(strsep(&line, " "), &sequence) ||
	    (position->begun.count && sequence <= vector_last(&position->begun)->sequence))
		return false;
	vector_push(&position->begun, (struct progress){ .sequence = sequence });
	return ranges_parse(line, &vector_last(&position->begun)->done);
}

bool position_parse(const char *text, struct position *ret)
{
	const char *end = strstr(text, "\nend ");
	_cleanup_(freep) char *lines = xasprintf("%.*s", end ? (int)(end - text) : 0, text);
	_cleanup_(freep) char *last =
		xasprintf(END_FORMAT, crc32_z(0, (const uint8_t *)text, end ? end + 1 - text : 0));
	bool is_valid = end && text_after(end + 1, last);

	*ret = (struct position){};
	for (char *rest = lines, *line; is_valid && (line = strsep(&rest, "\n"));)
		is_valid = line_parse(line, ret);
	if (!is_valid)
		position_deinit(ret);
	return is_valid;
}

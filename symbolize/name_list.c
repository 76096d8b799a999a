#include "symbolize/name_list.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"

void name_list_deinit(struct name_list *list)
{
	vector_free(&list->ranges);
	vector_free(&list->frames);
	interner_deinit(&list->strings);
}

void name_list_add_range(struct name_list *list, uint64_t start, uint64_t end, uint64_t function)
{
	vector_push(&list->ranges, (struct name_range){
					   .start = start,
					   .end = end,
					   .function = function,
					   .first = list->frames.count,
				   });
}

/* Texts are made inert once, here, so that a profile finds each again at the cost of a hash. */
uint32_t name_list_add_string(struct name_list *list, const char *text)
{
	_cleanup_(vector_freep) struct buffer inert = {};
	uint32_t number = interner_find(&list->strings, text, strlen(text));

	if (number != INTERNER_MISSING)
		return number;
	text_append_inert(&inert, text, MAX_NAME_LENGTH);
	return interner_add(&list->strings, inert.items, inert.count);
}

static void frame_push(struct name_list *list, struct name_frame frame)
{
	vector_push(&list->frames, frame);
	vector_last(&list->ranges)->depth++;
}

void name_list_add_frame(struct name_list *list, const struct source_frame *frame)
{
	struct name_frame added = { .line = frame->line, .start_line = frame->start_line };

	added.name = name_list_add_string(list, frame->name);
	added.symbol = name_list_add_string(list, frame->symbol);
	added.file = name_list_add_string(list, frame->file ?: "");
	frame_push(list, added);
}

void name_list_copy_range(struct name_list *list, const struct name_list *from,
			  const struct name_range *range)
{
	name_list_add_range(list, range->start, range->end, range->function);
	for (size_t i = 0; i < range->depth; i++) {
		struct name_frame frame = from->frames.items[range->first + i];

		frame.name = interner_copy(&list->strings, &from->strings, frame.name);
		frame.symbol = interner_copy(&list->strings, &from->strings, frame.symbol);
		frame.file = interner_copy(&list->strings, &from->strings, frame.file);
		frame_push(list, frame);
	}
}

const struct name_range *name_list_find(const struct name_list *list, uint64_t offset)
{
	size_t count = vector_upper_bound(&list->ranges, start, offset);

	return count && offset < list->ranges.items[count - 1].end ?
		       &list->ranges.items[count - 1] :
		       NULL;
}

struct source_frame name_list_frame(const struct name_list *list, const struct name_range *range,
				    size_t index)
{
	const struct name_frame *frame = &list->frames.items[range->first + index];

	return (struct source_frame){
		.name = interner_get(&list->strings, frame->name),
		.symbol = interner_get(&list->strings, frame->symbol),
		.file = interner_get(&list->strings, frame->file),
		.line = frame->line,
		.start_line = frame->start_line,
	};
}

/* Appends the parts of @range that the first @count of the list's ranges leave out. */
static void range_add_rest(struct name_list *list, size_t count, const struct name_list *from,
			   struct name_range range)
{
	typeof(list->ranges) old = { .items = list->ranges.items, .count = count };
	size_t next = vector_upper_bound(&old, end, range.start);

	for (uint64_t end = range.end; range.start < end; next++) {
		struct name_range known = next < count ?
						  list->ranges.items[next] :
						  (struct name_range){ .start = end, .end = end };

		range.end = MIN(end, known.start);
		if (range.start < range.end)
			name_list_copy_range(list, from, &range);
		range.start = known.end;
	}
}

/* @more is usually small, so its ranges are merged in place, from the end. */
void name_list_merge(struct name_list *list, const struct name_list *more)
{
	_cleanup_(freep) struct name_range *added = NULL;
	size_t old = list->ranges.count, count;

	vector_foreach(range, &more->ranges)
		range_add_rest(list, old, more, *range);
	count = list->ranges.count - old;
	if (!count || !old)
		return;
	added = xmemdup(list->ranges.items + old, count * sizeof(*added));
	for (struct name_range *items = list->ranges.items; count;) {
		size_t last = old + count - 1;

		items[last] = old && items[old - 1].start > added[count - 1].start ? items[--old] :
										     added[--count];
	}
}

size_t name_list_memory(const struct name_list *list)
{
	return list->ranges.count * sizeof(struct name_range) +
	       list->frames.count * sizeof(struct name_frame) + interner_memory(&list->strings);
}

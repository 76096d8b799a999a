#include "symbolize/name_list.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "base/text.h"

/* The texts of all frames, repeats included. It bounds the time that using a list takes. */
#define MAX_LIST_TEXT (256 * MIB)

void name_list_deinit(struct name_list *list)
{
	vector_free(&list->ranges);
	vector_free(&list->frames);
	interner_deinit(&list->strings);
}

void name_list_add_range(struct name_list *list, uint64_t start, uint64_t end, uint64_t function)
{
	vector_push(&list->ranges,
		    (struct name_range){ start, end, function, list->frames.count, 0 });
}

/* Texts are made inert once, here, so that a profile finds each again at the cost of a hash. */
static uint32_t string_add(struct name_list *list, const char *text)
{
	_cleanup_(vector_freep) struct buffer inert = {};
	uint32_t number = interner_find(&list->strings, text, strlen(text));

	if (number != INTERNER_MISSING)
		return number;
	text_append_inert(&inert, text, MAX_NAME_LENGTH);
	return interner_add(&list->strings, inert.items, inert.count);
}

static void frame_add(struct name_list *list, const struct source_frame *frame,
		      uint32_t (*add)(struct name_list *, const char *))
{
	struct name_frame added = { .line = frame->line, .start_line = frame->start_line };

	added.name = add(list, frame->name);
	added.symbol = add(list, frame->symbol);
	added.file = add(list, frame->file ?: "");
	vector_push(&list->frames, added);
	vector_last(&list->ranges)->depth++;
}

void name_list_add_frame(struct name_list *list, const struct source_frame *frame)
{
	frame_add(list, frame, string_add);
}

static uint32_t string_copy(struct name_list *list, const char *text)
{
	return interner_add_string(&list->strings, text);
}

void name_list_copy_range(struct name_list *list, const struct name_list *from,
			  const struct name_range *range)
{
	name_list_add_range(list, range->start, range->end, range->function);
	for (size_t i = 0; i < range->depth; i++) {
		struct source_frame frame = name_list_frame(from, range, i);

		frame_add(list, &frame, string_copy);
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

	return (struct source_frame){ interner_get(&list->strings, frame->name),
				      interner_get(&list->strings, frame->symbol),
				      interner_get(&list->strings, frame->file), frame->line,
				      frame->start_line };
}

void name_list_merge(struct name_list *list, const struct name_list *more)
{
	typeof(list->ranges) old = list->ranges;
	size_t next = 0;

	list->ranges = (typeof(old)){};
	vector_reserve(&list->ranges, old.count + more->ranges.count);
	vector_foreach(range, &more->ranges) {
		struct name_range part = *range;

		while (part.start < range->end) {
			while (next < old.count && old.items[next].start <= part.start)
				vector_push(&list->ranges, old.items[next++]);
			if (list->ranges.count && vector_last(&list->ranges)->end > part.start) {
				part.start = vector_last(&list->ranges)->end;
				continue;
			}
			part.end = next < old.count ? MIN(range->end, old.items[next].start) :
						      range->end;
			name_list_copy_range(list, more, &part);
		}
	}
	while (next < old.count)
		vector_push(&list->ranges, old.items[next++]);
	vector_free(&old);
}

size_t name_list_memory(const struct name_list *list)
{
	return list->ranges.count * sizeof(struct name_range) +
	       list->frames.count * sizeof(struct name_frame) + interner_memory(&list->strings);
}

/* The number of ranges; each range, with its frames after it; and the strings. */
void name_list_encode(const struct name_list *list, struct buffer *out)
{
	buffer_append(out, &(uint64_t){ list->ranges.count }, sizeof(uint64_t));
	vector_foreach(range, &list->ranges) {
		buffer_append(out, range, 3 * sizeof(uint64_t));
		buffer_append(out, &range->depth, sizeof(range->depth));
		for (size_t i = 0; i < range->depth; i++)
			buffer_append(out, &list->frames.items[range->first + i],
				      sizeof(struct name_frame));
	}
	for (uint32_t i = 0; i < interner_count(&list->strings); i++)
		buffer_append(out, interner_get(&list->strings, i),
			      interner_size(&list->strings, i) + 1);
}

bool name_list_has_any(struct cursor data, const struct u64_vector *offsets)
{
	size_t next = 0;

	for (uint64_t left = cursor_u64(&data); left && !data.failed; left--) {
		uint64_t start = cursor_u64(&data), end = cursor_u64(&data);

		cursor_u64(&data);
		cursor_bytes(&data, cursor_u32(&data) * sizeof(struct name_frame));
		while (next < offsets->count && offsets->items[next] < start)
			next++;
		if (next < offsets->count && offsets->items[next] < end)
			return true;
	}
	return false;
}

static bool range_decode(struct cursor *data, struct name_list *list)
{
	uint64_t start = cursor_u64(data), end = cursor_u64(data), function = cursor_u64(data);
	uint32_t depth = cursor_u32(data);
	const uint8_t *frames = cursor_bytes(data, depth * sizeof(struct name_frame));

	if (!frames || start >= end || depth > MAX_INLINE_DEPTH ||
	    (list->ranges.count && start < vector_last(&list->ranges)->end))
		return false;
	name_list_add_range(list, start, end, function);
	vector_last(&list->ranges)->depth = depth;
	vector_reserve(&list->frames, list->frames.count + depth);
	memcpy(list->frames.items + list->frames.count, frames, depth * sizeof(struct name_frame));
	list->frames.count += depth;
	return true;
}

/* The size of its frames' texts, or SIZE_MAX if one is missing. */
static size_t range_text_size(const struct name_list *list, const struct name_range *range)
{
	size_t size = 0;

	for (size_t i = 0; i < range->depth; i++) {
		const struct name_frame *frame = &list->frames.items[range->first + i];

		if (MAX(frame->name, MAX(frame->symbol, frame->file)) >=
		    interner_count(&list->strings))
			return SIZE_MAX;
		size += interner_size(&list->strings, frame->name) +
			interner_size(&list->strings, frame->symbol) +
			interner_size(&list->strings, frame->file);
	}
	return size;
}

static bool list_decode(struct cursor *data, struct name_list *list)
{
	size_t text = 0;

	for (uint64_t left = cursor_u64(data); left; left--)
		if (!range_decode(data, list))
			return false;
	for (uint32_t number = 0; cursor_left(data); number++)
		if (string_add(list, cursor_string(data)) != number)
			return false;
	vector_foreach(range, &list->ranges) {
		size_t size = range_text_size(list, range);

		if (size > MAX_RANGE_TEXT)
			return false;
		text += size;
	}
	return !data->failed && text <= MAX_LIST_TEXT;
}

bool name_list_decode(struct cursor data, struct name_list *list)
{
	if (list_decode(&data, list))
		return true;
	name_list_deinit(list);
	return false;
}

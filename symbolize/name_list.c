#include "symbolize/name_list.h"

#include "base/macros.h"

/* The texts of all frames, repeats included. It bounds the time that using a list takes. */
#define MAX_FRAME_TEXT (256 * MIB)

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

static uint32_t string_add(struct name_list *list, const char *text)
{
	return interner_add(&list->strings, text ?: "", text ? strnlen(text, MAX_NAME_LENGTH) : 0);
}

static void frame_append(struct name_list *list, const struct source_frame *frame)
{
	struct name_frame added = { .line = frame->line, .start_line = frame->start_line };

	added.name = string_add(list, frame->name);
	added.symbol = string_add(list, frame->symbol);
	added.file = string_add(list, frame->file);
	vector_push(&list->frames, added);
}

void name_list_add_frame(struct name_list *list, const struct source_frame *frame)
{
	frame_append(list, frame);
	vector_last(&list->ranges)->depth++;
}

void name_list_copy_range(struct name_list *list, const struct name_list *from,
			  const struct name_range *range)
{
	name_list_add_range(list, range->start, range->end, range->function);
	for (size_t i = 0; i < range->depth; i++) {
		struct source_frame frame = name_list_frame(from, range, i);

		name_list_add_frame(list, &frame);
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

static bool list_decode(struct cursor *data, struct name_list *list)
{
	uint32_t strings = 0;
	size_t text = 0;

	for (uint64_t left = cursor_u64(data); left; left--)
		if (!range_decode(data, list))
			return false;
	while (cursor_left(data))
		if (string_add(list, cursor_string(data)) != strings++)
			return false;
	vector_foreach(frame, &list->frames) {
		if (frame->name >= strings || frame->symbol >= strings || frame->file >= strings)
			return false;
		text += interner_size(&list->strings, frame->name) +
			interner_size(&list->strings, frame->symbol) +
			interner_size(&list->strings, frame->file);
	}
	return !data->failed && text <= MAX_FRAME_TEXT;
}

bool name_list_decode(struct cursor data, struct name_list *list)
{
	if (list_decode(&data, list))
		return true;
	name_list_deinit(list);
	return false;
}

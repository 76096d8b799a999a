/* A list of names as bytes: the number of ranges; each range, with its frames; and the strings. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "symbolize/name_list.h"

/* The texts of all frames, repeats included. It bounds the time that using a list takes. */
#define MAX_LIST_TEXT (256 * MIB)

#define RANGE_HEAD_SIZE (3 * sizeof(uint64_t) + sizeof(uint32_t))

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

/* Where each range of an encoded list begins, and after them the strings. */
struct range_places {
	VECTOR_FIELDS(const uint8_t *);
};

/* Lists in @hits the ranges that hold one of @offsets. */
static void ranges_skim(struct cursor *data, const struct u64_vector *offsets,
			struct range_places *places, struct u64_vector *hits)
{
	size_t next = 0;

	for (uint64_t left = cursor_u64(data); left && !data->failed; left--) {
		uint64_t start, end;

		vector_push(places, data->position);
		start = cursor_u64(data);
		end = cursor_u64(data);
		cursor_u64(data);
		cursor_bytes(data, cursor_u32(data) * sizeof(struct name_frame));
		while (next < offsets->count && offsets->items[next] < start)
			next++;
		if (next < offsets->count && offsets->items[next] < end)
			vector_push(hits, places->count - 1);
	}
	vector_push(places, data->position);
}

/* The strings of an encoded list, and those of them that an excerpt has. */
struct renumbering {
	struct string_vector texts;
	uint32_t *numbers; /* plus 1, or 0 */
	uint32_t count;
	struct buffer taken;
};

static uint32_t string_renumber(struct renumbering *strings, uint32_t number)
{
	if (number >= strings->texts.count)
		return UINT32_MAX;
	if (!strings->numbers[number]) {
		const char *text = strings->texts.items[number];

		strings->numbers[number] = ++strings->count;
		buffer_append(&strings->taken, text, strlen(text) + 1);
	}
	return strings->numbers[number] - 1;
}

static void range_excerpt(const uint8_t *start, const uint8_t *end, struct renumbering *strings,
			  struct buffer *out)
{
	struct name_frame frame;

	buffer_append(out, start, RANGE_HEAD_SIZE);
	for (start += RANGE_HEAD_SIZE; start < end; start += sizeof(frame)) {
		memcpy(&frame, start, sizeof(frame));
		frame.name = string_renumber(strings, frame.name);
		frame.symbol = string_renumber(strings, frame.symbol);
		frame.file = string_renumber(strings, frame.file);
		buffer_append(out, &frame, sizeof(frame));
	}
}

bool name_list_decode_near(struct cursor data, const struct u64_vector *offsets, size_t reach,
			   struct name_list *list)
{
	_cleanup_(vector_freep) struct range_places places = {};
	_cleanup_(vector_freep) struct u64_vector hits = {};
	_cleanup_(vector_freep) struct buffer excerpt = {};
	struct renumbering strings = {};
	uint64_t next = 0, count = 0;

	ranges_skim(&data, offsets, &places, &hits);
	if (data.failed || !hits.count)
		return !data.failed;
	while (cursor_left(&data))
		vector_push(&strings.texts, cursor_string(&data));
	strings.numbers = xcalloc(strings.texts.count, sizeof(*strings.numbers));
	buffer_append(&excerpt, &count, sizeof(count));
	vector_foreach(hit, &hits)
		for (next = MAX(next, *hit - MIN(*hit, reach));
		     next + 1 < places.count && next <= *hit + reach; next++, count++)
			range_excerpt(places.items[next], places.items[next + 1], &strings,
				      &excerpt);
	memcpy(excerpt.items, &count, sizeof(count));
	buffer_append(&excerpt, strings.taken.items, strings.taken.count);
	vector_free(&strings.texts);
	vector_free(&strings.taken);
	free(strings.numbers);
	return !data.failed && name_list_decode(cursor_over(excerpt.items, excerpt.count), list);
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
		if (name_list_add_string(list, cursor_string(data)) != number)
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

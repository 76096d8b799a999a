#include "base/vector.h"

#include "base/alloc.h"

void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	*capacity = MAX(wanted, *capacity + *capacity / 2 + 4);
	return xreallocarray(items, *capacity, item_size);
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
	if (!size)
		return;
	vector_reserve(buffer, buffer->count + size);
	memcpy(buffer->items + buffer->count, data, size);
	buffer->count += size;
}

void buffer_append_string(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	buffer_append_string(buffer, text);
	free(text);
}

bool string_vector_has(const struct string_vector *vector, const char *text)
{
	vector_foreach(item, vector)
		if (strcmp(*item, text) == 0)
			return true;
	return false;
}

char *buffer_string(struct buffer *buffer)
{
	vector_push(buffer, 0);
	buffer->count--;
	return (char *)buffer->items;
}

static int u64_compare(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

void array_sort_again(void *items, size_t count, size_t size,
		      int (*compare)(const void *, const void *))
{
	const char *item = items;

	for (size_t i = 1; i < count; i++, item += size) {
		if (compare(item, item + size) > 0) {
			qsort(items, count, size, compare);
			return;
		}
	}
}

void u64_vector_sort_unique(struct u64_vector *vector)
{
	size_t kept = 0;

	vector_sort(vector, u64_compare);
	vector_foreach(item, vector)
		if (!kept || vector->items[kept - 1] != *item)
			vector->items[kept++] = *item;
	vector->count = kept;
}

uint64_t *u64_vector_at(struct u64_vector *vector, size_t index)
{
	vector_reserve(vector, index + 1);
	while (vector->count <= index)
		vector->items[vector->count++] = 0;
	return &vector->items[index];
}

static int weight_compare(const void *a, const void *b, void *weights)
{
	uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
	const uint64_t *items = weights;

	return COMPARE(items[second], items[first]) ?: COMPARE(first, second);
}

void u64_vector_rank(const struct u64_vector *weights, struct u32_vector *order)
{
	vector_reserve(order, weights->count);
	for (order->count = 0; order->count < weights->count; order->count++)
		order->items[order->count] = order->count;
	qsort_r(order->items, order->count, sizeof(uint32_t), weight_compare, weights->items);
}

size_t u64_vector_upper_bound(const struct u64_vector *vector, uint64_t key)
{
	struct {
		const struct {
			uint64_t value;
		} * items;
		size_t count;
	} view = { (const void *)vector->items, vector->count };

	return vector_upper_bound(&view, value, key);
}

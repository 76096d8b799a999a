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

void u64_vector_sort_unique(struct u64_vector *vector)
{
	size_t kept = 0;

	vector_sort(vector, u64_compare);
	vector_foreach(item, vector)
		if (!kept || vector->items[kept - 1] != *item)
			vector->items[kept++] = *item;
	vector->count = kept;
}

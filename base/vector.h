/* Growable arrays. A zeroed vector is empty; growing one moves its items. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

#define VECTOR_FIELDS(type)  \
	typeof(type) *items; \
	size_t count;        \
	size_t capacity

#define VECTOR(type)                 \
	struct {                     \
		VECTOR_FIELDS(type); \
	}

__attribute__((returns_nonnull)) void *vector_grow(void *items, size_t *capacity, size_t wanted,
						   size_t item_size);

#define vector_item_size(v) sizeof(typeof(*(v)->items))

/* Makes room for @wanted items in all. */
#define vector_reserve(v, wanted)                            \
	((void)((!(v)->items || (wanted) > (v)->capacity) && \
		((v)->items =                                \
			 vector_grow((v)->items, &(v)->capacity, wanted, vector_item_size(v)))))

#define vector_push(v, ...)                                                                \
	((void)(vector_reserve(v, (v)->count + 1), (v)->items[(v)->count] = (__VA_ARGS__), \
		(v)->count++))

/* Closes the gap, so the order stays. */
#define vector_remove(v, index, number)                                           \
	((void)(memmove((v)->items + (index), (v)->items + (index) + (number),    \
			((v)->count - (index) - (number)) * vector_item_size(v)), \
		(v)->count -= (number)))

#define vector_last(v) (&(v)->items[(v)->count - 1])

#define vector_foreach(item, v)                         \
	for (typeof((v)->items + 0)(item) = (v)->items; \
	     (item) && (item) < (v)->items + (v)->count; (item)++)

#define vector_sort(v, compare) \
	((v)->count > 1 ? qsort((v)->items, (v)->count, vector_item_size(v), compare) : (void)0)

/* For a vector that is usually in order already, which then costs one pass. */
#define vector_sort_again(v, compare) \
	array_sort_again((v)->items, (v)->count, vector_item_size(v), compare)

#define vector_free(v) ((void)(free((v)->items), (v)->items = NULL, (v)->count = (v)->capacity = 0))

/* In a vector sorted by @field, the number of items whose field is at most @key. */
#define vector_upper_bound(v, field, key)                           \
	({                                                          \
		size_t low_ = 0, high_ = (v)->count;                \
		while (low_ < high_) {                              \
			size_t middle_ = low_ + (high_ - low_) / 2; \
			if ((v)->items[middle_].field <= (key))     \
				low_ = middle_ + 1;                 \
			else                                        \
				high_ = middle_;                    \
		}                                                   \
		low_;                                               \
	})

/* The scope guard for any vector. */
static inline void vector_freep(void *vector)
{
	void *items;

	memcpy(&items, vector, sizeof(items));
	free(items);
}

struct buffer {
	VECTOR_FIELDS(uint8_t);
};

struct u32_vector {
	VECTOR_FIELDS(uint32_t);
};

struct u64_vector {
	VECTOR_FIELDS(uint64_t);
};

struct string_vector {
	VECTOR_FIELDS(const char *);
};

void buffer_append(struct buffer *buffer, const void *data, size_t size);

/* Appends @text without its terminator. */
void buffer_append_string(struct buffer *buffer, const char *text);

_printf_(2) void buffer_printf(struct buffer *buffer, const char *format, ...);

/* The contents with a terminator after them, valid until the buffer changes. */
char *buffer_string(struct buffer *buffer);

bool string_vector_has(const struct string_vector *vector, const char *text);

void array_sort_again(void *items, size_t count, size_t size,
		      int (*compare)(const void *, const void *));

/* Sorts and drops repeats. */
void u64_vector_sort_unique(struct u64_vector *vector);

/* In a sorted vector, the number of items that are at most @key. */
size_t u64_vector_upper_bound(const struct u64_vector *vector, uint64_t key);

/* The item at @index, after growing the vector with zeros to hold it. */
uint64_t *u64_vector_at(struct u64_vector *vector, size_t index);

/* Replaces @order with the indices of @weights, from the heaviest. Ties keep their order. */
void u64_vector_rank(const struct u64_vector *weights, struct u32_vector *order);

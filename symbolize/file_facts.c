#include "symbolize/file_facts.h"

#include <stdio.h>

void unwind_table_deinit(struct unwind_table *table)
{
	vector_free(&table->rules);
	vector_free(&table->rows);
}

void name_list_deinit(struct name_list *list)
{
	vector_free(&list->ranges);
	vector_free(&list->text);
}

const struct code_segment *file_facts_segment(const struct file_facts *facts, uint64_t offset)
{
	for (uint32_t i = 0; i < facts->segment_count; i++)
		if (offset - facts->segments[i].offset < facts->segments[i].size)
			return &facts->segments[i];
	return NULL;
}

void file_facts_build_id(const struct file_facts *facts, char text[2 * MAX_BUILD_ID_SIZE + 1])
{
	text[0] = 0;
	for (size_t i = 0; i < facts->build_id_size; i++)
		snprintf(text + 2 * i, 3, "%02x", facts->build_id[i]);
}

const struct name_range *name_list_find(const struct name_list *list, uint64_t offset)
{
	size_t count = vector_upper_bound(&list->ranges, start, offset);

	return count && offset < list->ranges.items[count - 1].end ?
		       &list->ranges.items[count - 1] :
		       NULL;
}

void name_list_merge(struct name_list *list, const struct name_list *more)
{
	typeof(list->ranges) merged = {};
	size_t next = 0;

	vector_reserve(&merged, list->ranges.count + more->ranges.count);
	vector_foreach(range, &more->ranges) {
		const char *name = name_list_text(more, range);

		while (next < list->ranges.count && list->ranges.items[next].end <= range->start)
			vector_push(&merged, list->ranges.items[next++]);
		if (next < list->ranges.count && list->ranges.items[next].start < range->end)
			continue;
		vector_push(&merged, *range);
		vector_last(&merged)->name = list->text.count;
		buffer_append(&list->text, name, strlen(name) + 1);
	}
	while (next < list->ranges.count)
		vector_push(&merged, list->ranges.items[next++]);
	vector_free(&list->ranges);
	list->ranges = merged;
}

size_t name_list_memory(const struct name_list *list)
{
	return list->ranges.capacity * sizeof(struct name_range) + list->text.capacity;
}

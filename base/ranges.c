#include "base/ranges.h"

#include "base/macros.h"

void ranges_add(struct ranges *ranges, struct range range)
{
	size_t end = vector_upper_bound(ranges, first, range.end), first = end;

	if (range.first >= range.end)
		return;
	vector_reserve(ranges, ranges->count + 1);
	while (first && ranges->items[first - 1].end >= range.first) {
		first--;
		range.first = MIN(range.first, ranges->items[first].first);
		range.end = MAX(range.end, ranges->items[first].end);
	}
	memmove(ranges->items + first + 1, ranges->items + end,
		(ranges->count - end) * sizeof(range));
	ranges->items[first] = range;
	ranges->count = ranges->count + 1 - (end - first);
}

uint64_t ranges_overlap(const struct ranges *ranges, struct range range)
{
	uint64_t count = 0;

	for (size_t i = vector_upper_bound(ranges, first, range.end);
	     i-- && ranges->items[i].end > range.first;)
		count += MIN(range.end, ranges->items[i].end) -
			 MAX(range.first, ranges->items[i].first);
	return count;
}

#include "symbolize/unwind/code_map.h"

#include "base/macros.h"

static uint32_t rule_number(struct code_map *map, struct unwind_rule rule)
{
	uint32_t number;

	if (interner_count(&map->rules) < MAX_FILE_RULES)
		return interner_add(&map->rules, &rule, sizeof(rule));
	number = interner_find(&map->rules, &rule, sizeof(rule));
	return number == INTERNER_MISSING ? 1 : number;
}

/* A zeroed entry is right, since rule 0 is zeroed. */
static uint32_t recent_number(struct code_map *map, struct unwind_rule rule)
{
	struct recent_rule *recent;
	uint64_t words[2];

	_Static_assert(sizeof(words) == sizeof(rule), "a rule is two words");
	memcpy(words, &rule, sizeof(words));
	recent = &map->recent[(words[0] + 3 * words[1]) * 0x9e3779b97f4a7c15 >>
			      (64 - RECENT_RULE_BITS)];
	if (memcmp(&recent->rule, &rule, sizeof(rule)) != 0)
		*recent = (struct recent_rule){ rule, rule_number(map, rule) };
	return recent->number;
}

void code_map_init(struct code_map *map, bool bounds_only)
{
	*map = (struct code_map){ .bounds_only = bounds_only };
	rule_number(map, (struct unwind_rule){});
	rule_number(map, RULE_STOPPING(STOP_UNSUPPORTED));
}

void code_map_deinit(struct code_map *map)
{
	vector_free(&map->ranges);
	vector_free(&map->landing_functions);
	interner_deinit(&map->rules);
}

static void layer_append(struct code_layer *layer, struct code_range range)
{
	struct code_range *last = layer->count ? vector_last(layer) : NULL;

	if (last)
		range.start = MAX(range.start, last->end);
	if (range.start >= range.end)
		return;
	if (last && last->end == range.start && last->function == range.function &&
	    last->rule == range.rule && last->source == range.source)
		last->end = range.end;
	else if (layer->count < MAX_FILE_ROWS / 4)
		vector_push(layer, range);
}

void code_layer_add(struct code_map *map, struct code_layer *layer, struct code_range range,
		    struct unwind_rule rule)
{
	range.rule = recent_number(map, rule);
	layer_append(layer, range);
}

/* Moves the ranges up by more than @layer can add, so that a merge can fill the same memory. */
static struct code_layer ranges_shift(struct code_layer *ranges, const struct code_layer *layer)
{
	size_t count = ranges->count, room = 1;

	vector_foreach(range, layer)
		room += 2 + vector_upper_bound(ranges, start, range->end) -
			vector_upper_bound(ranges, start, range->start);
	vector_reserve(ranges, count + room);
	memmove(ranges->items + room, ranges->items, count * sizeof(*ranges->items));
	ranges->count = 0;
	return (struct code_layer){ .items = ranges->items + room,
				    .count = count,
				    .capacity = count };
}

void code_map_merge(struct code_map *map, struct code_layer *layer, enum layer_order order)
{
	struct code_layer old, *merged = &map->ranges;
	const struct code_layer *top = order == LAYER_ABOVE ? layer : &old;
	const struct code_layer *bottom = order == LAYER_ABOVE ? &old : layer;
	size_t next = 0;

	if (!layer->count)
		return;
	if (!map->ranges.count) {
		vector_free(&map->ranges);
		map->ranges = *layer;
		*layer = (struct code_layer){};
		return;
	}
	old = ranges_shift(merged, layer);
	vector_foreach(range, top) {
		for (; next < bottom->count && bottom->items[next].start < range->start; next++) {
			struct code_range below = bottom->items[next];

			below.end = MIN(below.end, range->start);
			layer_append(merged, below);
			if (bottom->items[next].end > range->start)
				break;
		}
		layer_append(merged, *range);
	}
	for (; next < bottom->count; next++)
		layer_append(merged, bottom->items[next]);
	vector_free(layer);
}

const struct code_range *code_map_find(const struct code_map *map, uint64_t address)
{
	size_t count = vector_upper_bound(&map->ranges, start, address);

	return count && address < map->ranges.items[count - 1].end ? &map->ranges.items[count - 1] :
								     NULL;
}

uint64_t code_map_next_gap(const struct code_map *map, size_t *next, uint64_t *start,
			   uint64_t limit)
{
	const struct code_layer *ranges = &map->ranges;

	for (; *next < ranges->count && ranges->items[*next].start <= *start; ++*next)
		*start = MAX(*start, ranges->items[*next].end);
	return *next < ranges->count ? MIN(ranges->items[*next].start, limit) : limit;
}

uint64_t code_map_gap(const struct code_map *map, uint64_t *start, uint64_t limit)
{
	size_t next = vector_upper_bound(&map->ranges, end, *start);

	return code_map_next_gap(map, &next, start, limit);
}

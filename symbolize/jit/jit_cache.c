#include "symbolize/jit/jit_cache.h"

#include "base/cleanup.h"
#include "base/macros.h"

/* The caller's queries, and one to refresh each cached range, in order of address. */
struct plan {
	struct jit_queries queries;
	struct u64_vector places; /* the index in @queries of each of the caller's queries */
	struct name_list found;
};

struct numbered_query {
	struct jit_query query;
	size_t number;
};

void jit_cache_clear(struct jit_cache *cache)
{
	name_list_deinit(&cache->names);
	cache->progress = (struct jit_progress){ .format = cache->progress.format };
}

static void plan_deinit(struct plan *plan)
{
	vector_free(&plan->queries);
	vector_free(&plan->places);
	name_list_deinit(&plan->found);
}

static int query_compare(const void *a, const void *b)
{
	return COMPARE(((const struct numbered_query *)a)->query.spot.address,
		       ((const struct numbered_query *)b)->query.spot.address);
}

static struct jit_query query_make(const struct jit_cache *cache, uint64_t address, uint64_t moment)
{
	const struct name_range *range = name_list_find(&cache->names, address);

	return (struct jit_query){ .spot = { .address = address,
					     .low = range ? range->start : 0,
					     .high = range ? range->end : UINT64_MAX },
				   .moment = moment,
				   .is_named = range && range->depth };
}

static void plan_make(struct plan *plan, const struct jit_cache *cache,
		      const struct jit_queries *asked)
{
	_cleanup_(vector_freep) VECTOR(struct numbered_query) all = {};

	vector_foreach(query, asked)
		vector_push(&all, (struct numbered_query){
					  query_make(cache, query->spot.address, query->moment),
					  query - asked->items });
	vector_foreach(range, &cache->names.ranges)
		vector_push(&all, (struct numbered_query){
					  query_make(cache, range->start, UINT64_MAX), SIZE_MAX });
	vector_sort(&all, query_compare);
	vector_foreach(item, &all) {
		if (item->number != SIZE_MAX)
			*u64_vector_at(&plan->places, item->number) = plan->queries.count;
		vector_push(&plan->queries, item->query);
	}
}

/* Adds a range with the name that the plan's query @index has got, or with none. */
static void answer_add(const struct plan *plan, const struct jit_cache *cache, size_t index,
		       struct name_range range, struct name_list *list)
{
	const struct jit_query *query = &plan->queries.items[index];
	const struct name_list *from = query->is_named ? &cache->names : &plan->found;
	const struct name_range *found =
		name_list_find(from, query->is_named ? query->spot.address : index);

	range.first = found ? found->first : 0;
	range.depth = found ? found->depth : 0;
	name_list_copy_range(list, from, &range);
}

static void cache_renew(struct jit_cache *cache, const struct plan *plan)
{
	struct name_list names = {};

	vector_foreach(query, &plan->queries) {
		uint64_t taken = names.ranges.count ? vector_last(&names.ranges)->end : 0;
		struct name_range range = { .start = MAX(query->spot.low, taken),
					    .end = query->spot.high };

		if (!query->is_stale && range.start < range.end)
			answer_add(plan, cache, query - plan->queries.items, range, &names);
	}
	name_list_deinit(&cache->names);
	cache->names = names;
}

int jit_cache_resolve(struct jit_cache *cache, const struct jit_queries *asked, bool is_unchanged,
		      jit_scanner *scan, void *context, struct name_list *answers)
{
	_cleanup_(plan_deinit) struct plan plan = {};
	struct jit_progress progress = cache->progress;
	bool is_covered = true;
	int err;

	vector_foreach(query, asked)
		is_covered &= query->moment >= progress.latest &&
			      name_list_find(&cache->names, query->spot.address);
	if (!is_covered)
		progress.position = 0;
	plan_make(&plan, cache, asked);
	err = is_covered && is_unchanged ? 0 : scan(&progress, &plan.queries, &plan.found, context);
	if (err) {
		jit_cache_clear(cache);
		return err;
	}
	for (size_t i = 0; i < plan.places.count; i++)
		answer_add(&plan, cache, plan.places.items[i],
			   (struct name_range){ .start = i, .end = i + 1 }, answers);
	cache_renew(cache, &plan);
	cache->progress = progress;
	return 0;
}

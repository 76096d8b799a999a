#include "daemon/profiling/heap.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "daemon/log.h"
#include "proto/merge.h"

#define BATCH 1024
#define SPARE_HOLDINGS 16384

void heap_deinit(struct heap *heap)
{
	profile_destroy(heap->older);
	vector_free(&heap->older_holdings);
}

/* Holdings and levels both begin with their key. A process's own comes before its allocations. */
static int key_compare(const void *a, const void *b)
{
	const struct holding_key *first = a, *second = b;

	return COMPARE(first->process, second->process) ?: COMPARE(first->serial, second->serial);
}

#define key_find(v, key)                                                               \
	((typeof((v)->items))((v)->count ? bsearch(key, (v)->items, (v)->count,        \
						   vector_item_size(v), key_compare) : \
					   NULL))

/* In order of key, and each with the ending of its process. */
static void levels_read(const struct heap *heap, struct levels *ret)
{
	struct holding_key keys[BATCH];
	struct holding_entry entries[BATCH];
	const struct level *process = NULL;
	uint64_t place = 0;
	int err = 0;

	for (bool is_first = true; !err; is_first = false) {
		uint32_t count = BATCH;

		err = bpf_map_lookup_batch(heap->maps->holdings, is_first ? NULL : &place, &place,
					   keys, entries, &count, NULL);
		for (uint32_t i = 0; (!err || err == -ENOENT) && i < count; i++)
			vector_push(ret, (struct level){ keys[i], entries[i].amount,
							 entries[i].time + heap->maps->clock_offset,
							 entries[i].ending });
	}
	vector_sort(ret, key_compare);
	vector_foreach(level, ret) {
		if (!level->key.serial) {
			process = level;
		} else if (process && process->key.process == level->key.process &&
			   process->ending) {
			level->ending = process->ending;
			level->time = process->time;
		}
	}
}

static bool is_in_use(const struct heap *heap, const struct level *level)
{
	return !level->ending || (level->ending == ENDING_EXIT && heap->keeps_leaks);
}

static void level_add(struct profile *profile, uint32_t sample, const struct level *level)
{
	int64_t *values = profile->values.items + sample * profile->type_count;

	if (level->amount.bytes <= 0)
		return;
	values[HEAP_IN_USE_BYTES] += MIN(level->amount.bytes, (int64_t)MAX_HEAP_AMOUNT);
	values[HEAP_IN_USE_OBJECTS] += MIN(MAX(level->amount.objects, 0), (int64_t)MAX_HEAP_AMOUNT);
}

/* An allocation whose stack was not kept counts for its process. */
static const struct holding *holding_of(const struct holdings *holdings, const struct level *level)
{
	return key_find(holdings, &level->key) ?:
		       key_find(holdings, (&(struct holding_key){ level->key.process, 0 }));
}

static void news_tell(const struct heap *heap)
{
	const volatile struct heap_news *news = heap->maps->heap_news;
	struct counters *counters = heap->counters;

	if (news->bypassed && !counters->heaps_bypassed)
		log_line(
			"a program's malloc does not come through " HEAP_LIBRARY
			"; put that first in LD_PRELOAD, and link the allocator as a shared library");
	if (news->sandboxed && !counters->heaps_sandboxed)
		log_line(
			"a program has begun to filter its own system calls, so its heap is no longer sampled; turn its sandbox off to see it");
	counters->heaps_started = news->started;
	counters->heaps_bypassed = news->bypassed;
	counters->heaps_sandboxed = news->sandboxed;
}

/* Keeps one holding for each level that is left. */
static void holdings_prune(struct holdings *holdings, const struct levels *levels, uint64_t settled)
{
	size_t kept = 0;

	vector_foreach(holding, holdings) {
		const struct level *level = key_find(levels, &holding->key);

		if (level && !(level->ending && level->time <= settled) &&
		    !(kept && key_compare(&holdings->items[kept - 1], holding) == 0))
			holdings->items[kept++] = *holding;
	}
	holdings->count = kept;
}

void heap_tend(struct heap *heap, struct window *open, uint64_t settled)
{
	_cleanup_(vector_freep) struct levels levels = {};
	uint64_t endings = heap->maps->heap_news->endings;

	news_tell(heap);
	if (endings == heap->endings &&
	    open->holdings.count < 2 * heap->holdings_left + SPARE_HOLDINGS)
		return;
	levels_read(heap, &levels);
	vector_sort(&open->holdings, key_compare);
	vector_foreach(level, &levels) {
		const struct holding *holding = holding_of(&open->holdings, level);

		if (level->ending && level->time > settled)
			endings = heap->endings;
		if (!level->ending || level->time > settled)
			continue;
		if (holding && is_in_use(heap, level) && window_admits(open, level->amount))
			level_add(open->profile, holding->sample, level);
		bpf_map_delete_elem(heap->maps->holdings, &level->key);
	}
	holdings_prune(&open->holdings, &levels, settled);
	heap->holdings_left = open->holdings.count;
	heap->endings = endings;
}

void heap_close(struct heap *heap, struct window *window, uint64_t time)
{
	size_t kept = 0;

	news_tell(heap);
	levels_read(heap, &window->levels);
	vector_foreach(level, &window->levels)
		if (is_in_use(heap, level) && (level->ending || level->time <= time))
			window->levels.items[kept++] = *level;
	window->levels.count = kept;
	heap->holdings_left = 0;
}

/* The stacks that are carried over to the next window. */
struct carry {
	struct profile *profile;
	struct interner locations;
	struct holdings holdings;
	size_t memory_limit;
};

static uint32_t sample_carry(struct frame_copy *frames, uint32_t number)
{
	_cleanup_(vector_freep) VECTOR(struct profile_label) labels = {};
	_cleanup_(vector_freep) struct u32_vector stack = {};
	struct profile_sample sample = profile_sample(frames->from, number);

	for (size_t i = 0; i < sample.depth; i++)
		vector_push(&stack, frames->locations.numbers[sample.locations[i]]);
	for (size_t i = 0; i < sample.label_count; i++) {
		struct profile_label label = sample.labels[i];

		label.key = frame_copy_string(frames, label.key);
		label.text = frame_copy_string(frames, label.text);
		vector_push(&labels, label);
	}
	return profile_add_sample(frames->to,
				  profile_add_labels(frames->to, labels.items, labels.count),
				  stack.items, stack.count, (int64_t[KIND_MAX_TYPES]){});
}

/* Past the limit, only the holdings of processes go along. */
static void holdings_carry(struct carry *carry, struct holdings *holdings,
			   const struct profile *from, const struct levels *levels)
{
	_cleanup_(frame_copy_deinit) struct frame_copy frames = { from, carry->profile,
								  &carry->locations,
								  .detail = DETAIL_ADDRESSES };
	_cleanup_(freep) uint32_t *copies = xcalloc(profile_sample_count(from), sizeof(*copies));

	vector_sort(holdings, key_compare);
	holdings_prune(holdings, levels, 0);
	frame_copy_init(&frames);
	vector_foreach(holding, holdings) {
		struct profile_sample sample = profile_sample(from, holding->sample);

		frame_copy_want(&frames, sample.locations, sample.depth);
	}
	frame_copy_run(&frames);
	vector_foreach(holding, holdings) {
		uint32_t *copy = &copies[holding->sample];

		if (!*copy &&
		    (!holding->key.serial || profile_memory(carry->profile) < carry->memory_limit))
			*copy = 1 + sample_carry(&frames, holding->sample);
		if (*copy)
			vector_push(&carry->holdings, (struct holding){ holding->key, *copy - 1 });
	}
}

struct profile *heap_finish(struct heap *heap, struct window *window)
{
	_cleanup_(vector_freep) struct levels levels = window->levels;
	_cleanup_(merge_deinit) struct merge merge = { .settings = { .detail = DETAIL_ADDRESSES,
								     .keeps_moments = true,
								     .limit = SIZE_MAX,
								     .drops_empty = true } };
	struct carry carry = { profile_create_of_kind(KIND_HEAP, window->profile->period),
			       .memory_limit = window->settings->memory_limit / 3 };
	_cleanup_(profile_destroyp) struct profile *own = NULL;

	if (heap->older)
		holdings_carry(&carry, &heap->older_holdings, heap->older, &levels);
	holdings_carry(&carry, &window->holdings, window->profile, &levels);
	interner_deinit(&carry.locations);
	vector_sort(&carry.holdings, key_compare);
	holdings_prune(&carry.holdings, &levels, 0);
	vector_foreach(level, &levels) {
		const struct holding *holding = holding_of(&carry.holdings, level);

		if (holding)
			level_add(carry.profile, holding->sample, level);
	}
	heap_deinit(heap);
	heap->older = carry.profile;
	heap->older_holdings = carry.holdings;

	window->levels = (struct levels){};
	own = window_finish(window);
	return merge_add(&merge, own, false) || merge_add(&merge, heap->older, false) ?
		       TAKE_PTR(own) :
		       merge_finish(&merge);
}

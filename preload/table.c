#include "preload/table.h"

/*
 * A lock-free, set-associative table. An address may be in either of two sets of a tier, each a
 * cache line. A tier is used only when those before it have no room, so most processes touch a few
 * pages. All tiers together hold about 45,000 blocks.
 */
#define WAYS 8UL
#define TIERS 3
#define SET_BITS(tier) (5 + 4 * (tier))
#define SETS_BEFORE(tier) (((1UL << SET_BITS(tier)) - (1UL << SET_BITS(0))) / 15)
#define SLOTS (WAYS * SETS_BEFORE(TIERS))

uint16_t filter_counts[FILTER_SIZE];

static const void *blocks[SLOTS] __attribute__((aligned(64)));
static struct sampled_block entries[SLOTS];
static bool is_used[TIERS];

struct sets {
	size_t first_slots[2];
};

static struct sets sets_of(const void *block, size_t tier)
{
	uint64_t hash = (uintptr_t)block * 0x9e3779b97f4a7c15;
	size_t bits = SET_BITS(tier);

	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
	return (struct sets){ { (SETS_BEFORE(tier) + (hash >> (64 - bits))) * WAYS,
				(SETS_BEFORE(tier) + (hash << bits >> (64 - bits))) * WAYS } };
}

/* @step is below 2 * WAYS. Steps go to the two sets in turn, which keeps them even. */
static size_t slot_at(struct sets sets, size_t step)
{
	return sets.first_slots[step % 2] + step / 2;
}

/* No other thread knows the block yet, so its entry may be written after its address. */
static bool tier_add(size_t tier, const void *block, struct sampled_block sampled)
{
	struct sets sets = sets_of(block, tier);

	for (size_t step = 0; step < 2 * WAYS; step++) {
		size_t slot = slot_at(sets, step);
		const void *none = NULL;

		if (__atomic_load_n(&blocks[slot], __ATOMIC_RELAXED) ||
		    !__atomic_compare_exchange_n(&blocks[slot], &none, block, false,
						 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			continue;
		entries[slot] = sampled;
		__atomic_fetch_add(filter_count_of(block), 1, __ATOMIC_RELAXED);
		return true;
	}
	return false;
}

bool table_add(const void *block, struct sampled_block sampled)
{
	for (size_t tier = 0; tier < TIERS; tier++) {
		if (!__atomic_load_n(&is_used[tier], __ATOMIC_RELAXED))
			__atomic_store_n(&is_used[tier], true, __ATOMIC_RELAXED);
		if (tier_add(tier, block, sampled))
			return true;
	}
	return false;
}

static struct sampled_block slot_empty(size_t slot)
{
	struct sampled_block sampled = entries[slot];

	__atomic_fetch_sub(filter_count_of(blocks[slot]), 1, __ATOMIC_RELAXED);
	__atomic_store_n(&blocks[slot], NULL, __ATOMIC_RELEASE);
	return sampled;
}

struct sampled_block table_remove(const void *block)
{
	for (size_t tier = 0;
	     block && tier < TIERS && __atomic_load_n(&is_used[tier], __ATOMIC_RELAXED); tier++) {
		struct sets sets = sets_of(block, tier);

		for (size_t step = 0; step < 2 * WAYS; step++)
			if (__atomic_load_n(&blocks[slot_at(sets, step)], __ATOMIC_RELAXED) ==
			    block)
				return slot_empty(slot_at(sets, step));
	}
	return (struct sampled_block){};
}

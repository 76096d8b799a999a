#include "preload/table.h"

/* An address may be in either of two sets, each a cache line. That holds about 45,000. */
#define SET_BITS 13
#define WAYS 8UL
#define SLOTS (WAYS << SET_BITS)

uint16_t marks[MARKS];

static const void *blocks[SLOTS] __attribute__((aligned(64)));
static struct remembered entries[SLOTS];

/* @step is below 2 * WAYS. Steps go to the two sets in turn, which keeps them even. */
static size_t slot_of(const void *block, size_t step)
{
	uint64_t hash = (uintptr_t)block * 0x9e3779b97f4a7c15;

	hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
	return ((step % 2 ? hash << SET_BITS : hash) >> (64 - SET_BITS)) * WAYS + step / 2;
}

/* No other thread knows the block yet, so its entry may follow its address. */
bool table_add(const void *block, struct remembered remembered)
{
	for (size_t step = 0; step < 2 * WAYS; step++) {
		size_t slot = slot_of(block, step);
		const void *none = NULL;

		if (__atomic_load_n(&blocks[slot], __ATOMIC_RELAXED) ||
		    !__atomic_compare_exchange_n(&blocks[slot], &none, block, false,
						 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			continue;
		entries[slot] = remembered;
		__atomic_fetch_add(mark_of(block), 1, __ATOMIC_RELAXED);
		return true;
	}
	return false;
}

struct remembered table_remove(const void *block)
{
	const size_t sets[] = { slot_of(block, 0), slot_of(block, 1) };

	for (size_t step = 0; block && step < 2 * WAYS; step++) {
		size_t slot = sets[step % 2] + step / 2;
		struct remembered remembered;

		if (__atomic_load_n(&blocks[slot], __ATOMIC_RELAXED) != block)
			continue;
		remembered = entries[slot];
		__atomic_fetch_sub(mark_of(block), 1, __ATOMIC_RELAXED);
		__atomic_store_n(&blocks[slot], NULL, __ATOMIC_RELEASE);
		return remembered;
	}
	return (struct remembered){};
}

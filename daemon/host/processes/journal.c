#include "daemon/host/processes/journal.h"

/* For about ten libraries. It is the largest size that malloc keeps at hand. */
#define JOURNAL_SIZE (1 * KIB)

void journal_clear(struct journal *journal, size_t *memory)
{
	*memory -= journal->entries.capacity;
	vector_free(&journal->entries);
	journal->follows_exec = false;
}

bool journal_add(struct journal *journal, const struct map_entry *map, uint64_t time,
		 size_t *memory)
{
	struct buffer *entries = &journal->entries;
	size_t length = strlen(map->path) + 1;
	size_t size = ROUND_UP(sizeof(struct journal_entry) + length, 8);
	struct journal_entry *entry;

	if (entries->count + size > JOURNAL_SIZE)
		return false;
	*memory += JOURNAL_SIZE - entries->capacity;
	vector_reserve(entries, JOURNAL_SIZE);
	entry = (struct journal_entry *)(entries->items + entries->count);
	*entry = (struct journal_entry){ *map, time, size };
	entry->map.path = memcpy(entry->path, map->path, length);
	entries->count += size;
	return true;
}

const struct journal_entry *journal_next(const struct journal *journal,
					 const struct journal_entry *last)
{
	const struct buffer *entries = &journal->entries;
	size_t at = last ? (const uint8_t *)last - entries->items + last->size : 0;

	return at < entries->count ? (const struct journal_entry *)(entries->items + at) : NULL;
}

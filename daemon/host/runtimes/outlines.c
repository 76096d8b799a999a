#include "daemon/host/runtimes/outlines.h"

#include "base/hash.h"

/* This also bounds the number of entries that an eviction goes through. */
#define ENTRY_OVERHEAD 512

void outlines_deinit(struct outlines *outlines)
{
	vector_foreach(entry, &outlines->entries)
		vector_free(&entry->bytes);
	vector_free(&outlines->entries);
}

const struct outline *outlines_find(struct outlines *outlines, uint64_t id)
{
	size_t count = vector_upper_bound(&outlines->entries, id, id);
	struct cached_outline *entry = count ? &outlines->entries.items[count - 1] : NULL;

	if (!entry || entry->id != id)
		return NULL;
	entry->used_at = ++outlines->clock;
	return (const struct outline *)entry->bytes.items;
}

static size_t entry_memory(const struct cached_outline *entry)
{
	return ENTRY_OVERHEAD + entry->bytes.capacity;
}

/* A large source can be read again at any time, but a small one may have moved. */
static void outline_evict(struct outlines *outlines)
{
	struct cached_outline *victim = outlines->entries.items;
	uint64_t most = 0;

	vector_foreach(entry, &outlines->entries) {
		uint64_t waste = entry_memory(entry) * (outlines->clock - entry->used_at);

		if (waste > most) {
			most = waste;
			victim = entry;
		}
	}
	outlines->memory -= entry_memory(victim);
	vector_free(&victim->bytes);
	vector_remove(&outlines->entries, victim - outlines->entries.items, 1);
}

uint64_t outlines_add(struct outlines *outlines, struct cursor raw, size_t memory_limit)
{
	struct cached_outline entry = { .id = hash_bytes(raw.position, cursor_left(&raw)) | 1 };
	size_t place;

	if (outlines_find(outlines, entry.id))
		return entry.id;
	if (!outline_pack(&entry.bytes, raw))
		return 0;
	entry.used_at = ++outlines->clock;
	outlines->memory += entry_memory(&entry);
	while (outlines->entries.count && outlines->memory > memory_limit)
		outline_evict(outlines);
	place = vector_upper_bound(&outlines->entries, id, entry.id);
	vector_push(&outlines->entries, entry);
	memmove(outlines->entries.items + place + 1, outlines->entries.items + place,
		(outlines->entries.count - 1 - place) * sizeof(entry));
	outlines->entries.items[place] = entry;
	return entry.id;
}

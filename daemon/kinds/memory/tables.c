#include "daemon/kinds/memory/tables.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/cleanup.h"
#include "base/clock.h"

#define BATCH 256

/* A page is mapped within this time of its allocation, or is not the process's. */
#define MAPPING_TIMEOUT (10 * SECOND)

struct release {
	struct released_range range;
	uint64_t time;
};

struct releases {
	VECTOR_FIELDS(struct release);
};

/* The iterator writes nothing, so one read takes it to its end. */
int memory_tables_list_processes(const struct sampler_maps *maps, uint64_t time)
{
	_cleanup_(closep) int list = bpf_iter_create(maps->space_list);
	char nothing;

	if (list < 0)
		return -errno;
	maps->variables->memory_status.listing_time = time;
	while (read(list, &nothing, 1) < 0)
		if (errno != EAGAIN)
			return -errno;
	return 0;
}

/* A batch call gives its last entries together with ENOENT. */
static void releases_take(int map, struct releases *releases)
{
	struct released_range ranges[BATCH];
	uint64_t times[BATCH], place;

	for (int err = 0, turn = 0; !err; turn++) {
		uint32_t count = BATCH;

		err = bpf_map_lookup_and_delete_batch(map, turn ? &place : NULL, &place, ranges,
						      times, &count, NULL);
		for (uint32_t i = 0; (!err || err == -ENOENT) && i < count; i++)
			vector_push(releases, (struct release){ ranges[i], times[i] });
	}
}

static int space_compare(const void *a, const void *b)
{
	return COMPARE(((const struct sampled_space *)a)->key,
		       ((const struct sampled_space *)b)->key);
}

static void spaces_read(int map, struct memory_tables *tables)
{
	struct space_entry entries[BATCH];
	uint64_t keys[BATCH], place;

	for (int err = 0, turn = 0; !err; turn++) {
		uint32_t count = BATCH;

		err = bpf_map_lookup_batch(map, turn ? &place : NULL, &place, keys, entries, &count,
					   NULL);
		for (uint32_t i = 0; (!err || err == -ENOENT) && i < count; i++)
			vector_push(&tables->spaces,
				    (struct sampled_space){ .key = keys[i], .entry = entries[i] });
	}
	vector_sort(&tables->spaces, space_compare);
}

static void pages_read(const struct sampler_maps *maps, struct listed_pages *pages)
{
	struct page_entry entries[PAGE_QUERIES];
	uint64_t keys[PAGE_QUERIES], place;

	for (int err = 0, turn = 0; !err; turn++) {
		LIBBPF_OPTS(bpf_test_run_opts, run);
		uint32_t count = PAGE_QUERIES;

		err = bpf_map_lookup_batch(maps->touched_pages, turn ? &place : NULL, &place, keys,
					   entries, &count, NULL);
		if (err && err != -ENOENT)
			return;
		for (uint32_t i = 0; i < count; i++)
			maps->page_queries[i] = (struct listed_page){ keys[i], entries[i] };
		if (count < PAGE_QUERIES)
			maps->page_queries[count].key = 0;
		bpf_prog_test_run_opts(maps->query_program, &run);
		for (uint32_t i = 0; i < count; i++)
			vector_push(pages, maps->page_queries[i]);
	}
}

static int page_compare(const void *a, const void *b)
{
	const struct page_entry *first = &((const struct listed_page *)a)->entry,
				*second = &((const struct listed_page *)b)->entry;

	return COMPARE(first->space, second->space) ?: COMPARE(first->address, second->address);
}

static struct sampled_space *space_find(const struct memory_tables *tables, uint64_t key)
{
	size_t after = vector_upper_bound(&tables->spaces, key, key);

	return after && tables->spaces.items[after - 1].key == key ?
		       &tables->spaces.items[after - 1] :
		       NULL;
}

/* Only the fields that a list does not fill in matter in the entry of a followed page. */
static void page_suspect(const struct sampler_maps *maps, struct listed_page *page)
{
	struct page_entry entry;

	page->entry.is_suspect = true;
	if (bpf_map_lookup_elem(maps->touched_pages, &page->key, &entry) ||
	    entry.serial != page->entry.serial)
		return;
	entry.is_suspect = true;
	bpf_map_update_elem(maps->touched_pages, &page->key, &entry, BPF_EXIST);
}

/*
 * A followed page's address is stale after mremap(), so a release only makes it suspect. A placed
 * page is removed, and keeps no weight.
 */
static void release_apply(const struct sampler_maps *maps, const struct sampled_space *space,
			  const struct release *release)
{
	struct listed_pages pages = { .items = space->pages, .count = space->page_count };
	size_t i = vector_upper_bound(&pages, entry.address, MAX(release->range.start, 1) - 1);

	for (; i < pages.count && pages.items[i].entry.address < release->range.end; i++) {
		struct listed_page *page = &pages.items[i];

		if (page->entry.serial > release->time || page->entry.is_suspect ||
		    !page->entry.weight)
			continue;
		if (page->entry.state != PAGE_PLACED) {
			page_suspect(maps, page);
			continue;
		}
		bpf_map_delete_elem(maps->touched_pages, &page->key);
		page->entry.weight = 0;
	}
}

static bool page_is_stray(const struct sampler_maps *maps, const struct sampled_space *space,
			  const struct page_entry *page, uint64_t now)
{
	struct space_entry newer;

	if (!space)
		return bpf_map_lookup_elem(maps->spaces, &page->space, &newer) == -ENOENT;
	return page->state == PAGE_UNMAPPED && page->serial + MAPPING_TIMEOUT < now &&
	       !space->entry.ending && !bpf_map_lookup_elem(maps->spaces, &page->space, &newer) &&
	       !newer.ending;
}

/* Spaces come first, so that the pages of one that has ended are complete. */
void memory_tables_read(const struct sampler_maps *maps, struct memory_tables *ret)
{
	_cleanup_(vector_freep) struct releases releases = {};
	_cleanup_(vector_freep) struct listed_pages all = {};
	uint64_t now = clock_now() - maps->clock_offset;

	spaces_read(maps->spaces, ret);
	releases_take(maps->released, &releases);
	pages_read(maps, &all);
	vector_foreach(page, &all) {
		const struct sampled_space *space = space_find(ret, page->entry.space);

		if (page_is_stray(maps, space, &page->entry, now))
			bpf_map_delete_elem(maps->touched_pages, &page->key);
		else if (space)
			vector_push(&ret->pages, *page);
	}
	vector_sort(&ret->pages, page_compare);
	vector_foreach(page, &ret->pages) {
		struct sampled_space *space = space_find(ret, page->entry.space);

		if (!space->page_count++)
			space->pages = page;
	}
	vector_foreach(release, &releases) {
		const struct sampled_space *space = space_find(ret, release->range.space);

		if (space)
			release_apply(maps, space, release);
	}
}

void memory_tables_deinit(struct memory_tables *tables)
{
	vector_free(&tables->spaces);
	vector_free(&tables->pages);
}

void memory_tables_remove(const struct sampler_maps *maps, const struct sampled_space *space)
{
	for (size_t i = 0; i < space->page_count; i++)
		bpf_map_delete_elem(maps->touched_pages, &space->pages[i].key);
	bpf_map_delete_elem(maps->spaces, &space->key);
}

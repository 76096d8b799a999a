#include "daemon/kinds/memory/ledger.h"

/* When the samples claim more than the kernel counts, the least certain give way first. */
enum certainty {
	CERTAIN,
	DOUBTFUL, /* it may have gone unseen: by reclaim, or by a copy after a fork */
	SUSPECT,  /* its address was released, but the page was not freed */
	ABSENT,
};

static enum certainty certainty_of(const struct space_entry *space, const struct page_entry *page)
{
	if (page->state == PAGE_UNMAPPED && !space->ending)
		return ABSENT;
	if (page->is_suspect)
		return SUSPECT;
	return page->state == PAGE_PLACED || page->serial < space->forked ? DOUBTFUL : CERTAIN;
}

/* Takes what it can of @claim from *@left, and returns that as a share of @claim. */
static double share_grant(uint64_t claim, uint64_t *left)
{
	uint64_t granted = MIN(claim, *left);

	*left -= granted;
	return (double)granted / (double)MAX(claim, 1);
}

static void bytes_add(struct live_bytes_list *live, uint64_t space, uint64_t serial, double bytes)
{
	vector_push(live, (struct live_bytes){ .key = { space, serial },
					       .amount.bytes = (int64_t)(bytes + 0.5) });
}

void ledger_settle(const struct sampled_space *space, uint64_t time, uint64_t page_size,
		   struct live_bytes_list *live)
{
	uint64_t claimed[PAGE_CLASSES][ABSENT + 1] = {}, parts[SPACE_PARTS] = {};
	const struct listed_page *end = space->pages + space->page_count;
	const struct space_entry *entry = &space->entry;
	double shares[PAGE_CLASSES][ABSENT + 1] = {};

	for (const struct listed_page *page = space->pages; page < end; page++)
		if (page->entry.serial <= time)
			claimed[page->entry.page_class][certainty_of(entry, &page->entry)] +=
				page->entry.weight;
	for (enum page_class class = 0; class < PAGE_CLASSES; class ++) {
		uint64_t left = entry->resident[class], initial;

		shares[class][CERTAIN] = share_grant(claimed[class][CERTAIN], &left);
		shares[class][DOUBTFUL] = share_grant(claimed[class][DOUBTFUL], &left);
		initial = entry->origin == PART_UNTRACKED ? 0 : MIN(left, entry->initial[class]);
		left -= initial;
		shares[class][SUSPECT] = share_grant(claimed[class][SUSPECT], &left);
		parts[entry->origin] += initial;
		parts[PART_UNTRACKED] += left;
	}
	for (enum space_part part = 0; part < SPACE_PARTS; part++)
		bytes_add(live, space->key, part, (double)(parts[part] * page_size));
	for (const struct listed_page *page = space->pages; page < end; page++)
		if (page->entry.serial <= time)
			bytes_add(live, space->key, page->entry.serial,
				  (double)(page->entry.weight * page_size) *
					  shares[page->entry.page_class]
						[certainty_of(entry, &page->entry)]);
}

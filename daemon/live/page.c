#include "daemon/live/page.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/labels.h"

/* Without --by, a page has the first two of these that lie below what was entered. */
static const char *const usual_keys[] = { SERVICE_KEY, "comm", "pid", "thread_name" };
#define USUAL_TABLES 2

struct profile *profile_narrow(const struct profile *profile, const struct filter *filter,
			       const struct selector *selector)
{
	_cleanup_(merge_deinit) struct merge merge = {
		.settings = { .selector = selector, .detail = DETAIL_FUNCTIONS, .limit = SIZE_MAX }
	};

	if (merge_add(&merge, profile, false))
		return NULL;
	filter_apply(filter, merge.profile);
	return merge_finish(&merge);
}

/* The samples that lack a label have a row whose name is none of the label's values. */
static const char *row_value(const struct table *table, const struct rank *rank)
{
	const struct interner *names = &table->source->names;
	uint32_t number = interner_find(names, rank->name, strlen(rank->name));

	return !table->source->key || (number != INTERNER_MISSING &&
				       interner_get(names, number) == rank->name) ?
		       rank->name :
		       "";
}

struct row_id row_id_make(const struct table *table, size_t row)
{
	const struct rank *rank = &table->items[row];

	return (struct row_id){ .key = table->source->key,
				.name = xstrdup(row_value(table, rank)),
				.file = xstrdup(rank->file ?: "") };
}

void row_id_deinit(struct row_id *id)
{
	free(id->name);
	free(id->file);
	*id = (struct row_id){};
}

size_t table_find(const struct table *table, const struct row_id *id)
{
	for (size_t i = 0; id->name && i < table->count; i++)
		if (text_equal(row_value(table, &table->items[i]), id->name) &&
		    text_equal(table->items[i].file ?: "", id->file))
			return i;
	return SIZE_MAX;
}

static bool rank_matches(const struct rank *rank, const char *search)
{
	return strcasestr(rank->name, search) || strcasestr(rank->remark ?: "", search) ||
	       strcasestr(rank->file ?: "", search);
}

/* Adds those of @count rows that fit the search. */
static void table_add(struct page *page, const struct page_settings *settings, struct table table,
		      const struct rank *rows, size_t count)
{
	for (size_t i = 0; i < count && table.count < (settings->view.rows ?: SIZE_MAX); i++)
		if (rank_matches(&rows[i], settings->search))
			vector_push(&table, rows[i]);
	page->tables[page->table_count++] = table;
}

static void keys_choose(const struct page_settings *settings, struct string_vector *ret)
{
	const struct string_vector *given = settings->view.keys;
	size_t count = given->count ?: ARRAY_SIZE(usual_keys);

	for (size_t i = 0; i < count; i++) {
		const char *key = given->count ? given->items[i] : usual_keys[i];

		vector_push(ret, key);
		for (size_t j = 0; j < settings->depth; j++)
			if (settings->path[j].key && text_equal(settings->path[j].key, key))
				ret->count = given->count && ret->count ? ret->count - 1 : 0;
	}
}

static void labels_add(struct page *page, const struct page_settings *settings, size_t count)
{
	const struct ranks *labels = page->sheet.ranking.labels;
	bool is_usual = !settings->view.keys->count;

	for (const struct ranks *ranks = labels; ranks < labels + count; ranks++) {
		/* The row of a process has its pid, unless it stands for several. */
		bool is_needless =
			text_equal(ranks->key, "pid") && (ranks != labels || ranks->count < 2);

		if (!is_usual || (!is_needless && page->table_count < USUAL_TABLES))
			table_add(page, settings,
				  (struct table){ .source = ranks, .columns = COLUMNS_SIDES },
				  ranks->items, ranks->count);
	}
}

static int total_compare(const void *first, const void *second)
{
	const struct rank *a = first, *b = second;

	return COMPARE(b->total[SIDE_NOW], a->total[SIDE_NOW]) ?: strcmp(a->name, b->name);
}

/* Sums, by row, the samples in which a function calls the page's, or is called by it. */
static void calls_sum(struct page *page, bool are_callees, uint64_t *sums)
{
	struct ranking *ranking = &page->sheet.ranking;
	_cleanup_(freep) uint32_t *counted = xcalloc(ranking->functions.count, sizeof(*counted));
	_cleanup_(vector_freep) struct u32_vector stack = {};

	for (uint32_t i = 0; i < profile_sample_count(page->profile); i++) {
		struct profile_sample sample = profile_sample(page->profile, i);
		int64_t value = sample.values[page->profile->default_type];

		if (!value)
			continue;
		function_table_stack(&ranking->table, &sample, &stack);
		for (size_t j = 1; j < stack.count; j++) {
			uint32_t own = stack.items[are_callees ? j : j - 1];
			uint32_t other = stack.items[are_callees ? j - 1 : j];

			if (own != page->function->row || other == own || counted[other] == i + 1)
				continue;
			counted[other] = i + 1;
			sums[other] += value;
		}
	}
}

static void calls_add(struct page *page, const struct page_settings *settings, bool are_callees)
{
	const struct ranks *functions = &page->sheet.ranking.functions;
	_cleanup_(freep) uint64_t *sums = xcalloc(functions->count, sizeof(*sums));
	_cleanup_(vector_freep) struct table calls = {};

	calls_sum(page, are_callees, sums);
	vector_foreach(function, functions) {
		struct rank call = *function;

		call.self[SIDE_NOW] = call.total[SIDE_NOW] = sums[function->row];
		if (sums[function->row])
			vector_push(&calls, call);
	}
	vector_sort(&calls, total_compare);
	table_add(page, settings,
		  (struct table){ .source = functions,
				  .title = are_callees ? "CALLS" : "CALLED BY",
				  .columns = COLUMNS_SIDES },
		  calls.items, calls.count);
}

static void function_show(struct page *page, const struct page_settings *settings)
{
	const struct ranks *functions = &page->sheet.ranking.functions;
	struct table all = { .items = functions->items,
			     .count = functions->count,
			     .source = functions };
	size_t row = table_find(&all, &settings->path[settings->depth - 1]);

	if (row == SIZE_MAX)
		return;
	page->function = &functions->items[row];
	calls_add(page, settings, false);
	calls_add(page, settings, true);
}

void page_init(struct page *page, const struct profile *profile,
	       const struct page_settings *settings)
{
	_cleanup_(vector_freep) struct selector selector = {};
	_cleanup_(vector_freep) struct string_vector keys = {};
	const struct ranks *functions = &page->sheet.ranking.functions;
	struct view view = settings->view;

	/* The terms borrow their strings. */
	for (size_t i = 0; i < settings->depth; i++)
		if (settings->path[i].key)
			vector_push(&selector,
				    (struct selector_term){ .key = (char *)settings->path[i].key,
							    .value = settings->path[i].name });
	page->profile = profile ? profile_narrow(profile, settings->filter, &selector) : NULL;
	if (!page->profile)
		return;
	keys_choose(settings, &keys);
	view.keys = &keys;
	sheet_init(&page->sheet, page->profile, &view, NULL);
	if (settings->depth && !settings->path[settings->depth - 1].key)
		return function_show(page, settings);
	labels_add(page, settings, keys.count);
	table_add(page, settings,
		  (struct table){ .source = functions, .columns = COLUMNS_SELF_TOTAL },
		  functions->items, functions->count);
}

void page_deinit(struct page *page)
{
	for (size_t i = 0; i < page->table_count; i++)
		vector_free(&page->tables[i]);
	if (page->profile)
		sheet_deinit(&page->sheet);
	profile_destroy(page->profile);
	*page = (struct page){};
}

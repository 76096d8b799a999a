#include "daemon/views/ranking.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/views/toucher.h"
#include "proto/profile/kinds.h"
#include "proto/profile/labels.h"

struct weight {
	enum side side;
	uint64_t size;
};

/* Processes of one name are one row, so that a thousand short commands show as what they cost. */
struct owners {
	struct ranks *ranks;
	struct interner members;
	struct u64_vector member_counts, pids;
	struct u64_vector rows; /* by label set, plus 1 */
	bool has_any;
};

static void owners_deinit(struct owners *owners)
{
	interner_deinit(&owners->members);
	vector_free(&owners->member_counts);
	vector_free(&owners->pids);
	vector_free(&owners->rows);
}

static uint32_t owner_find(struct owners *owners, const struct profile *profile,
			   const struct profile_sample *sample, bool counts_pids)
{
	_cleanup_(vector_freep) struct buffer name = {};
	uint64_t member[] = { 0, counts_pids ? profile_label_number(profile, sample, "pid") : 0 };
	uint32_t known = interner_count(&owners->members);

	owners->has_any |= profile_label_format(profile, sample, owners->ranks->key, &name);
	member[0] = interner_add_string(&owners->ranks->names, buffer_string(&name));
	if (member[0] == owners->ranks->count)
		vector_push(owners->ranks, (struct rank){});
	if (member[1] && interner_add(&owners->members, member, sizeof(member)) == known) {
		++*u64_vector_at(&owners->member_counts, member[0]);
		*u64_vector_at(&owners->pids, member[0]) = member[1];
	}
	return member[0];
}

static void owner_count(struct owners *owners, const struct profile *profile,
			const struct profile_sample *sample, struct weight weight)
{
	uint64_t *row = u64_vector_at(&owners->rows, sample->label_set);
	bool counts_pids = text_equal(owners->ranks->key, "comm") && weight.side == SIDE_NOW;

	*row = *row ?: 1 + owner_find(owners, profile, sample, counts_pids);
	owners->ranks->items[*row - 1].self[weight.side] += weight.size;
	owners->ranks->items[*row - 1].total[weight.side] += weight.size;
}

static void owners_finish(struct owners *owners)
{
	if (!owners->has_any)
		owners->ranks->count = 0;
	for (size_t i = 0; i < owners->ranks->count; i++) {
		const char *name = interner_get(&owners->ranks->names, i);

		owners->ranks->items[i].name = *name ? name : "[unnamed]";
	}
	for (size_t i = 0; i < MIN(owners->ranks->count, owners->member_counts.count); i++) {
		uint64_t count = owners->member_counts.items[i];

		if (count)
			owners->ranks->items[i].remark =
				count > 1 ? xasprintf("(%lu processes)", count) :
					    xasprintf("(pid %lu)", owners->pids.items[i]);
	}
}

static char *function_remark(const struct function_row *row)
{
	_cleanup_(vector_freep) struct buffer modules = {};
	const char *rest = text_after(row->name, row->module), *space = *row->qualifier ? " " : "";

	/* A placeholder such as libfoo+0x10 names its module already. */
	if (!*row->module || (rest && (text_after(rest, "+0x") || (!*rest && *row->name == '['))))
		return *row->qualifier ? xstrdup(row->qualifier) : NULL;
	function_row_modules(row, &modules);
	return xasprintf(*row->module == '[' && !*row->second_module ? "%s%s%s" : "%s%s(%s)",
			 row->qualifier, space, buffer_string(&modules));
}

static void functions_count(struct ranking *ranking, const struct profile *profile)
{
	struct ranks *ranks = &ranking->functions;
	struct function_table *table = &ranking->table;
	_cleanup_(vector_freep) struct u32_vector stack = {}, last_samples = {};
	bool is_memory = profile_kind(profile) == KIND_MEMORY;

	function_table_init(table, profile, BY_FUNCTION);
	vector_reserve(&last_samples, 1);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[profile->default_type];

		if (!value)
			continue;
		function_table_stack(table, &sample, &stack);
		while (ranks->count < table->rows.count) {
			const struct function_row *row = &table->rows.items[ranks->count];

			vector_push(ranks, (struct rank){ .name = row->name,
							  .file = row->file,
							  .module = row->module,
							  .kind = row->kind,
							  .row = row - table->rows.items });
			vector_push(&last_samples, PROFILE_NONE);
		}
		ranks->items[stack.items[is_memory ? toucher_find(table, &stack) : 0]]
			.self[value < 0] += magnitude(value);
		vector_foreach(row, &stack) {
			/* A recursive function counts once in a sample. */
			if (last_samples.items[*row] != i)
				ranks->items[*row].total[value < 0] += magnitude(value);
			last_samples.items[*row] = i;
		}
	}
	for (size_t i = 0; i < ranks->count; i++)
		ranks->items[i].remark = function_remark(&table->rows.items[i]);
	ranking->note = table->variants.moves;
}

static int change_compare(const uint64_t *a, const uint64_t *b)
{
	return COMPARE(magnitude(sides_change(b)), magnitude(sides_change(a)));
}

static int name_compare(const struct rank *a, const struct rank *b)
{
	return strcmp(a->name, b->name) ?: strcmp(a->remark ?: "", b->remark ?: "");
}

static int self_compare(const void *first, const void *second)
{
	const struct rank *a = first, *b = second;

	if (a->self_is_noise != b->self_is_noise)
		return COMPARE(a->self_is_noise, b->self_is_noise);
	if (a->self_is_noise && a->total_is_noise != b->total_is_noise)
		return COMPARE(a->total_is_noise, b->total_is_noise);
	if (a->self_is_noise && !a->total_is_noise && change_compare(a->total, b->total))
		return change_compare(a->total, b->total);
	return change_compare(a->self, b->self)		  ?:
		       change_compare(a->total, b->total) ?:
							    name_compare(a, b);
}

static int total_compare(const void *first, const void *second)
{
	const struct rank *a = first, *b = second;

	return COMPARE(a->total_is_noise, b->total_is_noise) ?:
		       change_compare(a->total, b->total)    ?:
							       self_compare(a, b);
}

static void ranks_sort(const struct ranking *ranking, struct ranks *ranks, bool by_total)
{
	vector_foreach(rank, ranks) {
		rank->self_is_noise = ranking_is_noise(ranking, rank->self);
		rank->total_is_noise = ranking_is_noise(ranking, rank->total);
	}
	vector_sort(ranks, by_total ? total_compare : self_compare);
}

static void label_count(struct ranking *ranking, const struct profile *profile, const char *key)
{
	struct ranks *ranks = &ranking->labels[ranking->label_count++];
	_cleanup_(owners_deinit) struct owners owners = { .ranks = ranks };

	ranks->key = key;
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[profile->default_type];

		if (value)
			owner_count(&owners, profile, &sample,
				    (struct weight){ value < 0, magnitude(value) });
	}
	owners_finish(&owners);
	ranks_sort(ranking, ranks, false);
}

void ranking_make(struct ranking *ranking, const struct profile *profile, const struct view *view)
{
	*ranking = (struct ranking){ .noise = noise_find(profile, view->base_scale) };
	sides_sum(profile, ranking->sums);
	ranking->is_difference = view->base_title || ranking->sums[SIDE_BASE];
	for (size_t i = 0; view->keys && i < MIN(view->keys->count, MAX_RANKED_LABELS); i++)
		label_count(ranking, profile, view->keys->items[i]);
	if (!ranking->label_count) {
		label_count(ranking, profile, SERVICE_KEY);
		label_count(ranking, profile, "comm");
	}
	functions_count(ranking, profile);
	ranks_sort(ranking, &ranking->functions, view->sorts_by_total);
}

static void ranks_deinit(struct ranks *ranks)
{
	vector_foreach(rank, ranks)
		free(rank->remark);
	vector_free(ranks);
	interner_deinit(&ranks->names);
}

void ranking_deinit(struct ranking *ranking)
{
	for (size_t i = 0; i < ranking->label_count; i++)
		ranks_deinit(&ranking->labels[i]);
	ranks_deinit(&ranking->functions);
	function_table_deinit(&ranking->table);
}

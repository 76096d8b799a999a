#include "daemon/views/ranking.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/functions.h"
#include "proto/profile/labels.h"
#include "proto/profile/quantity.h"

struct weight {
	enum side side;
	uint64_t size;
};

/* Processes of one name are one row, so that a thousand short commands show as what they cost. */
struct owners {
	const char *key;
	struct ranks *ranks;
	struct interner names;
	struct interner members;
	struct u64_vector member_counts, pids;
	struct u64_vector rows; /* by label set, plus 1 */
	bool has_any;
};

static void owners_deinit(struct owners *owners)
{
	interner_deinit(&owners->names);
	interner_deinit(&owners->members);
	vector_free(&owners->member_counts);
	vector_free(&owners->pids);
	vector_free(&owners->rows);
}

static uint32_t owner_find(struct owners *owners, const struct profile *profile,
			   const struct profile_sample *sample, bool counts_pids)
{
	const char *name = profile_label_text(profile, sample, owners->key);
	uint64_t member[] = { interner_add(&owners->names, &name, sizeof(name)),
			      counts_pids ? profile_label_number(profile, sample, "pid") : 0 };
	uint32_t known = interner_count(&owners->members);

	owners->has_any |= *name != 0;
	if (member[0] == owners->ranks->count)
		vector_push(owners->ranks, (struct rank){ .name = *name ? name : "[unnamed]" });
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
	bool counts_pids = text_equal(owners->key, "comm") && weight.side == SIDE_NOW;

	*row = *row ?: 1 + owner_find(owners, profile, sample, counts_pids);
	owners->ranks->items[*row - 1].self[weight.side] += weight.size;
	owners->ranks->items[*row - 1].total[weight.side] += weight.size;
}

static void owners_finish(struct owners *owners)
{
	if (!owners->has_any)
		owners->ranks->count = 0;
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
	_cleanup_(function_table_deinit) struct function_table table;
	_cleanup_(vector_freep) struct u32_vector stack = {}, last_samples = {};

	function_table_init(&table, profile, BY_FUNCTION);
	vector_reserve(&last_samples, 1);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[profile->default_type];

		if (!value)
			continue;
		function_table_stack(&table, &sample, &stack);
		while (ranks->count < table.rows.count) {
			vector_push(ranks,
				    (struct rank){ .name = table.rows.items[ranks->count].name });
			vector_push(&last_samples, PROFILE_NONE);
		}
		vector_foreach(row, &stack) {
			if (row == stack.items)
				ranks->items[*row].self[value < 0] += magnitude(value);
			/* A recursive function counts once in a sample. */
			if (last_samples.items[*row] != i)
				ranks->items[*row].total[value < 0] += magnitude(value);
			last_samples.items[*row] = i;
		}
	}
	for (size_t i = 0; i < ranks->count; i++)
		ranks->items[i].remark = function_remark(&table.rows.items[i]);
	ranking->note = TAKE_PTR(table.variants.moves);
}

static int change_compare(const uint64_t *a, const uint64_t *b)
{
	return COMPARE(magnitude(rank_change(b)), magnitude(rank_change(a)));
}

static int name_compare(const struct rank *a, const struct rank *b)
{
	return strcmp(a->name, b->name) ?: strcmp(a->remark ?: "", b->remark ?: "");
}

static int self_compare(const void *first, const void *second)
{
	const struct rank *a = first, *b = second;

	return change_compare(a->self, b->self)		  ?:
		       change_compare(a->total, b->total) ?:
							    name_compare(a, b);
}

static int total_compare(const void *first, const void *second)
{
	const struct rank *a = first, *b = second;

	return change_compare(a->total, b->total) ?: self_compare(a, b);
}

void ranking_make(struct ranking *ranking, const struct profile *profile, bool by_total)
{
	_cleanup_(owners_deinit) struct owners services = { .key = SERVICE_KEY,
							    .ranks = &ranking->services };
	_cleanup_(owners_deinit) struct owners processes = { .key = "comm",
							     .ranks = &ranking->processes };

	*ranking = (struct ranking){};
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[profile->default_type];
		struct weight weight = { value < 0, magnitude(value) };

		if (!value)
			continue;
		ranking->sums[weight.side] += weight.size;
		owner_count(&services, profile, &sample, weight);
		owner_count(&processes, profile, &sample, weight);
	}
	owners_finish(&services);
	owners_finish(&processes);
	functions_count(ranking, profile);
	vector_sort(&ranking->services, self_compare);
	vector_sort(&ranking->processes, self_compare);
	vector_sort(&ranking->functions, by_total ? total_compare : self_compare);
}

static void ranks_deinit(struct ranks *ranks)
{
	vector_foreach(rank, ranks)
		free(rank->remark);
	vector_free(ranks);
}

void ranking_deinit(struct ranking *ranking)
{
	ranks_deinit(&ranking->services);
	ranks_deinit(&ranking->processes);
	ranks_deinit(&ranking->functions);
	free(ranking->note);
}

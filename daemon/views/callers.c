/* Writes functions, each between its callers and its callees. */
#include "base/alloc.h"
#include "daemon/views/sheet.h"

/* Without --rows. */
#define USUAL_FUNCTIONS 5
#define MOST_MATCHES 100
#define CALLS_ON_A_SCREEN 6

struct call_key {
	uint32_t subject; /* its place among those shown */
	uint32_t is_callee;
	uint32_t other; /* a row */
};

struct call {
	struct call_key key;
	uint64_t sides[SIDE_COUNT];
	uint32_t last_sample;
	bool is_noise;
};

struct calls {
	struct sheet sheet;
	const struct rank **ranks; /* by row */
	uint32_t *places;	   /* by row: among @subjects plus 1, or 0 */
	VECTOR(const struct rank *) subjects;
	struct interner keys;
	VECTOR(struct call) all;
};

static void calls_deinit(struct calls *calls)
{
	sheet_deinit(&calls->sheet);
	free(calls->ranks);
	free(calls->places);
	vector_free(&calls->subjects);
	interner_deinit(&calls->keys);
	vector_free(&calls->all);
}

static size_t matches_add(struct calls *calls, const struct view *view, bool by_file)
{
	size_t matches = 0;

	vector_foreach(rank, &calls->sheet.ranking.functions)
		if (regexec(view->focus, by_file ? rank->file ?: "" : rank->name, 0, NULL, 0) ==
			    0 &&
		    matches++ < (view->rows ?: MOST_MATCHES))
			vector_push(&calls->subjects, rank);
	return matches;
}

/* Functions whose names fit the focus, or else their files, or else the hottest. Returns how many
 * fit. */
static size_t subjects_choose(struct calls *calls, const struct view *view)
{
	const struct ranks *functions = &calls->sheet.ranking.functions;
	size_t matches = 0;

	calls->ranks = xcalloc(functions->count, sizeof(const struct rank *));
	calls->places = xcalloc(functions->count, sizeof(*calls->places));
	vector_foreach(rank, functions)
		calls->ranks[rank->row] = rank;
	if (view->focus)
		matches = matches_add(calls, view, false) ?: matches_add(calls, view, true);
	for (size_t i = 0; !matches && i < MIN(functions->count, view->rows ?: USUAL_FUNCTIONS);
	     i++)
		vector_push(&calls->subjects, &functions->items[i]);
	for (size_t i = 0; i < calls->subjects.count; i++)
		calls->places[calls->subjects.items[i]->row] = i + 1;
	return matches;
}

static void call_count(struct calls *calls, uint32_t subject, bool is_callee, uint32_t other,
		       uint32_t sample, int64_t value)
{
	struct call_key key = { calls->places[subject], is_callee, other };
	struct call *call;
	uint32_t number;

	if (!key.subject-- || subject == other)
		return;
	number = interner_add(&calls->keys, &key, sizeof(key));
	if (number == calls->all.count)
		vector_push(&calls->all, (struct call){ .key = key, .last_sample = PROFILE_NONE });
	call = &calls->all.items[number];
	if (call->last_sample != sample)
		call->sides[value < 0] += magnitude(value);
	call->last_sample = sample;
}

static int call_compare(const void *first, const void *second)
{
	const struct call *a = first, *b = second;

	return COMPARE(a->key.subject, b->key.subject)		   ?:
		       COMPARE(a->key.is_callee, b->key.is_callee) ?:
		       COMPARE(a->is_noise, b->is_noise)	   ?:
		       COMPARE(magnitude(sides_change(b->sides)), magnitude(sides_change(a->sides))) ?:
		       COMPARE(a->key.other, b->key.other);
}

static void calls_count(struct calls *calls, const struct profile *profile)
{
	_cleanup_(vector_freep) struct u32_vector stack = {};

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		int64_t value = sample.values[profile->default_type];

		if (!value)
			continue;
		function_table_stack(&calls->sheet.ranking.table, &sample, &stack);
		for (size_t j = 1; j < stack.count; j++) {
			call_count(calls, stack.items[j - 1], false, stack.items[j], i, value);
			call_count(calls, stack.items[j], true, stack.items[j - 1], i, value);
		}
	}
	vector_foreach(call, &calls->all)
		call->is_noise = ranking_is_noise(&calls->sheet.ranking, call->sides);
	vector_sort(&calls->all, call_compare);
}

static void row_write(struct calls *calls, const struct rank *function, const uint64_t *sides,
		      const char *prefix)
{
	struct rank rank = *function;

	memcpy(rank.total, sides, sizeof(rank.total));
	sheet_write_row(&calls->sheet, COLUMNS_TOTAL, &rank, 0, prefix);
}

/* Writes the calls from *@next on that have this subject and direction, and passes over them. */
static void side_write(struct calls *calls, size_t *next, struct call_key wanted, size_t limit)
{
	size_t count = 0;

	for (; *next < calls->all.count; ++*next) {
		const struct call *call = &calls->all.items[*next];

		if (call->key.subject != wanted.subject || call->key.is_callee != wanted.is_callee)
			break;
		if (count++ < limit)
			row_write(calls, calls->ranks[call->key.other], call->sides,
				  wanted.is_callee ? "  calls " : "  from ");
	}
	if (count > limit) {
		_cleanup_(freep) char *rest = xasprintf("and %zu more %s", count - limit,
							wanted.is_callee ? "callees" : "callers");

		sheet_write_line(&calls->sheet, STYLE_FAINT, rest);
	}
}

void callers_write(const struct profile *profile, struct view *view, FILE *out)
{
	_cleanup_(calls_deinit) struct calls calls = {};
	size_t limit = view->rows ?: view->terminal.rows ? CALLS_ON_A_SCREEN : SIZE_MAX, next = 0;
	size_t matches;

	sheet_init(&calls.sheet, profile, view, out);
	view_add_note(view, calls.sheet.ranking.note);
	matches = subjects_choose(&calls, view);
	if (matches > calls.subjects.count)
		view_add_note(view, "more functions match; --rows shows them");
	calls_count(&calls, profile);
	sheet_write_header(&calls.sheet, view);
	for (uint32_t i = 0; i < calls.subjects.count; i++) {
		const struct rank *subject = calls.subjects.items[i];

		fputc('\n', out);
		if (!i)
			sheet_write_heading(&calls.sheet, COLUMNS_TOTAL, "FUNCTION");
		row_write(&calls, subject, subject->total, "");
		side_write(&calls, &next, (struct call_key){ .subject = i }, limit);
		if (subject->self[SIDE_NOW] || subject->self[SIDE_BASE])
			row_write(&calls, &(struct rank){ .name = "itself" }, subject->self,
				  "  in ");
		side_write(&calls, &next, (struct call_key){ .subject = i, .is_callee = true },
			   limit);
	}
	sheet_write_legend(&calls.sheet);
}

#include "daemon/views/causes.h"

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/call_paths.h"
#include "proto/profile/labels.h"

/* Equal work takes this share more or less time from run to run, however many samples it has. */
#define DRIFT 0.05

/* No cause is smaller than this share of the larger total. */
#define SMALLEST_SHARE 0.005

/* Fewer samples than this cannot pass any limit, so they count as no comparison. */
#define FEWEST_SAMPLES 10

/* Scores that are this close are a tie, which the outer frame wins. */
#define TIE 0.95

/* The deepest frame has this share of its cause's change. */
#define DEEPEST_SHARE 0.8

/* A frame with this share of its process, such as main, yields to one with a part of its change. */
#define TRUNK_SHARE 0.85
#define BRANCH_SHARE 0.3

/* A change has only moved if the same call has lost this share of it on other paths. */
#define MOVED_SHARE 0.7
#define MAX_MOVED 8

/* In place of a caller's row. */
#define ANY_CALLER (PROFILE_NONE - 1)
#define AS_LEAF (PROFILE_NONE - 2)

/* The samples that have @row: below @caller, below any, or as their leaf. */
struct suspect {
	uint32_t row, caller;
};

struct count {
	uint64_t sides[SIDE_COUNT];
	double depths; /* weighted by the samples' values */
	uint64_t last_visit;
	uint32_t process; /* of the first sample */
};

/* Counts by any key. */
struct tally {
	struct interner keys;
	VECTOR(struct count) counts;
};

struct search {
	const struct profile *profile;
	struct noise noise;
	struct call_paths paths;
	struct tally processes;
	struct tally gaps;	   /* by process: the samples that lack their interpreted frames */
	struct tally open;	   /* suspects, in the samples that no cause has taken */
	struct u32_vector rest;	   /* those samples */
	struct u32_vector taken;   /* the samples of the current cause */
	struct u64_vector weights; /* by row: at least the sum of its samples, on both sides */
	double limit, smallest;
	int sign;		   /* of the changes that are looked for */
	uint32_t described_caller; /* the row that call_describe() has last chosen */
	unsigned int moved;

	/* The current sample. */
	struct profile_sample sample;
	int64_t value;
	uint64_t visit;
};

static void tally_deinit(struct tally *tally)
{
	interner_deinit(&tally->keys);
	vector_free(&tally->counts);
}

static void search_deinit(struct search *search)
{
	call_paths_deinit(&search->paths);
	tally_deinit(&search->processes);
	tally_deinit(&search->gaps);
	tally_deinit(&search->open);
	vector_free(&search->weights);
	vector_free(&search->rest);
	vector_free(&search->taken);
}

static const struct call_path *sample_visit(struct search *search, uint32_t number)
{
	search->sample = profile_sample(search->profile, number);
	search->value = search->sample.values[search->profile->default_type];
	search->visit++;
	return call_paths_of(&search->paths, &search->sample);
}

/* Adds the current sample @times, once for each key. Returns the key's number. */
static uint32_t tally_add(struct tally *tally, const struct search *search, const void *key,
			  size_t size, struct count first, int times)
{
	uint32_t number = interner_add(&tally->keys, key, size);
	struct count *count;

	if (number == tally->counts.count)
		vector_push(&tally->counts, (struct count){ .process = first.process });
	count = &tally->counts.items[number];
	if (count->last_visit == search->visit)
		return number;
	count->last_visit = search->visit;
	count->sides[search->value < 0] += magnitude(search->value) * (uint64_t)(int64_t)times;
	count->depths += first.depths * (double)magnitude(search->value) * times;
	return number;
}

static uint32_t row_at(const struct call_path *path, uint32_t place)
{
	return place == PROFILE_NONE ? PROFILE_NONE : path->items[place].row;
}

static uint32_t caller_row(const struct call_path *path, const struct call_frame *frame)
{
	return row_at(path, frame->caller);
}

/* Counts the frames from @start on. */
static void suspects_add(struct tally *tally, const struct search *search,
			 const struct call_path *path, size_t start, uint32_t process, int times)
{
	for (size_t i = start; i < path->count; i++) {
		const struct call_frame *frame = &path->items[i];
		uint32_t callers[] = { ANY_CALLER, caller_row(path, frame),
				       i + 1 == path->count ? AS_LEAF : PROFILE_NONE };
		struct count first = { .depths = (double)(i - start), .process = process };
		/* Most functions are too small to be a cause, below whichever caller. */
		bool is_small = (double)search->weights.items[frame->row] <= search->smallest;

		for (size_t j = 0; j < (is_small ? 1 : ARRAY_SIZE(callers)); j++)
			if (callers[j] != PROFILE_NONE)
				tally_add(tally, search,
					  &(struct suspect){ frame->row, callers[j] },
					  sizeof(struct suspect), first, times);
	}
}

/* Adds the current sample to those that no cause has taken, or with -1 takes it out. */
static void open_add(struct search *search, const struct call_path *path, int times)
{
	const char *comm = profile_label_text(search->profile, &search->sample, "comm");
	uint32_t process =
		tally_add(&search->processes, search, &comm, sizeof(comm), (struct count){}, times);

	tally_add(&search->gaps, search, &comm, sizeof(comm), (struct count){},
		  path->lacks_interpreted_frames ? times : 0);
	suspects_add(&search->open, search, path, path->start, process, times);
}

/* The outermost frame from @start on that fits, or NULL. */
static const struct call_frame *suspect_find(const struct call_path *path, size_t start,
					     struct suspect suspect)
{
	for (size_t i = start; i < path->count; i++) {
		const struct call_frame *frame = &path->items[i];

		if (frame->row == suspect.row &&
		    (suspect.caller == AS_LEAF ? i + 1 == path->count :
						 suspect.caller == ANY_CALLER ||
							 suspect.caller == caller_row(path, frame)))
			return frame;
	}
	return NULL;
}

static struct suspect suspect_of(const struct tally *tally, const struct count *count)
{
	return *(const struct suspect *)interner_get(&tally->keys, count - tally->counts.items);
}

static double count_change(const struct search *search, const struct count *count)
{
	return (double)sides_change(count->sides) * search->sign;
}

static double count_depth(const struct count *count)
{
	return count->depths / (double)(count->sides[SIDE_NOW] + count->sides[SIDE_BASE] ?: 1);
}

/* If more samples lack their interpreted frames on one side, that much time has only moved. */
static double gap_change(const struct search *search, uint32_t process)
{
	const uint64_t *whole = search->processes.counts.items[process].sides;
	const uint64_t *gaps = search->gaps.counts.items[process].sides;
	double shift = (double)gaps[SIDE_NOW] / (double)(whole[SIDE_NOW] ?: 1) -
		       (double)gaps[SIDE_BASE] / (double)(whole[SIDE_BASE] ?: 1);

	return __builtin_fabs(shift) * (double)MIN(whole[SIDE_NOW], whole[SIDE_BASE]);
}

/* The square of the change in standard deviations, or 0 if it is too small to be a cause. */
static double count_score(const struct search *search, const struct count *count)
{
	double change = count_change(search, count) - gap_change(search, count->process);
	double drift = DRIFT * (double)(count->sides[SIDE_NOW] + count->sides[SIDE_BASE]) / 2;
	double variance = noise_variance(search->noise, count->sides) + drift * drift;

	return change > search->smallest && change * change > search->limit * variance ?
		       change * change / variance :
		       0;
}

static bool is_trunk(const struct search *search, const struct count *count)
{
	const uint64_t *whole = search->processes.counts.items[count->process].sides;

	return (double)count->sides[SIDE_NOW] >= TRUNK_SHARE * (double)whole[SIDE_NOW] &&
	       (double)count->sides[SIDE_BASE] >= TRUNK_SHARE * (double)whole[SIDE_BASE];
}

/* With a @least change, trunks are left out. */
static const struct count *clearest_find(const struct search *search, double least)
{
	const struct count *best = NULL;
	double highest = 0;

	for (int pass = 0; pass < 2; pass++) {
		vector_foreach(count, &search->open.counts) {
			double score = count_score(search, count);

			if (!score || count_change(search, count) < least ||
			    (least && is_trunk(search, count)))
				continue;
			highest = MAX(highest, score);
			if (pass && score >= TIE * highest &&
			    (!best || count_depth(count) < count_depth(best)))
				best = count;
		}
	}
	return best;
}

static const struct count *largest_find(const struct search *search, const struct tally *tally)
{
	const struct count *best = NULL;

	vector_foreach(count, &tally->counts)
		if (!best || count_change(search, count) > count_change(search, best))
			best = count;
	return best;
}

/* Moves the samples of @suspect from the rest to those taken, and counts what lies below it. */
static void samples_take(struct search *search, struct suspect suspect, struct tally *below)
{
	size_t kept = 0;

	search->taken.count = 0;
	vector_foreach(number, &search->rest) {
		const struct call_path *path = sample_visit(search, *number);
		const struct call_frame *frame = suspect_find(path, path->start, suspect);

		if (!frame) {
			search->rest.items[kept++] = *number;
			continue;
		}
		vector_push(&search->taken, *number);
		open_add(search, path, -1);
		suspects_add(below, search, path, frame - path->items, 0, 1);
	}
	search->rest.count = kept;
}

static struct suspect deepest_find(const struct search *search, const struct tally *below,
				   double change)
{
	const struct count *best = NULL;

	vector_foreach(count, &below->counts)
		if (suspect_of(below, count).caller == ANY_CALLER &&
		    count_change(search, count) >= DEEPEST_SHARE * change &&
		    (!best || count_depth(count) > count_depth(best)))
			best = count;
	/* The entry itself has all of the change. */
	return suspect_of(below, best ?: below->counts.items);
}

/* The lines of one function that samples go through, with a frame to show for each. */
struct line_tally {
	struct tally tally;
	VECTOR(struct call_frame) frames;
};

static void line_tally_deinit(struct line_tally *lines)
{
	tally_deinit(&lines->tally);
	vector_free(&lines->frames);
}

static void line_add(struct line_tally *lines, const struct search *search,
		     const struct call_frame *frame)
{
	uint32_t number = tally_add(&lines->tally, search, &frame->line.line,
				    sizeof(frame->line.line), (struct count){}, 1);

	if (number == lines->frames.count)
		vector_push(&lines->frames, *frame);
	/* The two sides may have their sources in different folders. */
	else if (search->value * search->sign > 0)
		lines->frames.items[number] = *frame;
}

static struct cause_frame line_choose(const struct search *search, const struct line_tally *lines)
{
	const struct count *best = largest_find(search, &lines->tally);
	const struct profile *profile = search->profile;
	const struct profile_function *function;
	const struct call_frame *frame;

	if (!best)
		return (struct cause_frame){};
	frame = &lines->frames.items[best - lines->tally.counts.items];
	function = profile_function(profile, frame->line.function);
	return (struct cause_frame){ .name = profile_string(profile, function->name),
				     .file = profile_string(profile, function->file),
				     .module = profile_string(profile, frame->module),
				     .line = frame->line.line };
}

/* In the current sample, the frame of @wanted at or below @entry; or NULL. */
static const struct call_frame *frame_find(const struct call_path *path, struct suspect entry,
					   struct suspect wanted)
{
	return suspect_find(path, suspect_find(path, path->start, entry) - path->items, wanted);
}

enum relative {
	OWN_CALLER,
	LIBRARY_CALLER,
};

/* Names @wanted with the caller and the lines that have most of the change. */
static struct cause_call call_describe(struct search *search, struct suspect entry,
				       struct suspect wanted, enum relative relative)
{
	_cleanup_(line_tally_deinit) struct line_tally own = {}, calling = {};
	_cleanup_(tally_deinit) struct tally callers = {};
	uint32_t caller = PROFILE_NONE;

	for (int pass = 0; pass < 2; pass++) {
		if (callers.counts.count)
			memcpy(&caller,
			       interner_get(&callers.keys,
					    largest_find(search, &callers) - callers.counts.items),
			       sizeof(caller));
		vector_foreach(number, &search->taken) {
			const struct call_path *path = sample_visit(search, *number);
			const struct call_frame *frame = frame_find(path, entry, wanted);
			uint32_t place, row;

			if (!frame)
				continue;
			place = relative == OWN_CALLER ? frame->caller : frame->library;
			row = row_at(path, place);
			if (!pass)
				tally_add(&callers, search, &row, sizeof(row), (struct count){}, 1);
			if (!pass || row != caller)
				continue;
			line_add(&own, search, frame);
			if (row != PROFILE_NONE)
				line_add(&calling, search, &path->items[place]);
		}
	}
	search->described_caller = caller;
	return (struct cause_call){ line_choose(search, &own), line_choose(search, &calling) };
}

/* Counts the samples by service. */
static void services_add(struct search *search, const struct u32_vector *samples,
			 struct tally *services)
{
	vector_foreach(number, samples) {
		const char *name;

		search->sample = profile_sample(search->profile, *number);
		search->value = search->sample.values[search->profile->default_type];
		search->visit++;
		name = profile_label_text(search->profile, &search->sample, SERVICE_KEY);
		tally_add(services, search, &name, sizeof(name), (struct count){}, 1);
	}
}

/* The service that has nearly all of the change, or "". */
static const char *service_find(struct search *search, double change)
{
	_cleanup_(tally_deinit) struct tally services = {};
	const struct count *best;
	const char *name = "";

	services_add(search, &search->taken, &services);
	best = largest_find(search, &services);
	if (best && count_change(search, best) >= DEEPEST_SHARE * change)
		name = *(const char *const *)interner_get(&services.keys,
							  best - services.counts.items);
	return name;
}

/* A frame may come between a function and its caller, as when a JIT stops inlining a builtin. */
static bool moved_take(struct search *search, struct suspect call, double change)
{
	_cleanup_(tally_deinit) struct tally below = {};
	uint32_t number = interner_find(&search->open.keys, &call, sizeof(call));

	if (number == INTERNER_MISSING || search->moved == MAX_MOVED ||
	    count_change(search, &search->open.counts.items[number]) > -MOVED_SHARE * change)
		return false;
	search->moved++;
	samples_take(search, call, &below);
	return true;
}

enum finding {
	FOUND_NOTHING,
	FOUND_MOVE,
	FOUND_CAUSE,
};

static enum finding cause_find(struct search *search, struct cause *ret)
{
	_cleanup_(tally_deinit) struct tally below = {};
	const struct count *best = clearest_find(search, 0);
	struct suspect entry, deepest;
	bool begins_at_root;
	double change;

	if (!best)
		return FOUND_NOTHING;
	if (is_trunk(search, best))
		best = clearest_find(search, BRANCH_SHARE * count_change(search, best)) ?: best;
	*ret = (struct cause){ .sides = { best->sides[SIDE_NOW], best->sides[SIDE_BASE] } };
	entry = suspect_of(&search->open, best);
	change = count_change(search, best);
	begins_at_root = is_trunk(search, best);
	samples_take(search, entry, &below);
	deepest = deepest_find(search, &below, change);
	if (deepest.row == entry.row)
		deepest = entry;
	ret->deepest = call_describe(search, entry, deepest, OWN_CALLER);
	if (moved_take(search, (struct suspect){ deepest.row, search->described_caller }, change))
		return FOUND_MOVE;
	ret->library = call_describe(search, entry, deepest, LIBRARY_CALLER).caller;
	if (deepest.row != entry.row && !begins_at_root)
		ret->entry = call_describe(search, entry, entry, OWN_CALLER);
	ret->service = service_find(search, change);
	return FOUND_CAUSE;
}

/* Its table numbers the rows as that of the call paths does, since it takes the same stacks. */
static void weights_sum(struct search *search)
{
	const struct profile *profile = search->profile;
	_cleanup_(function_table_deinit) struct function_table table;
	_cleanup_(vector_freep) struct u32_vector rows = {};

	function_table_init(&table, profile, BY_FUNCTION);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		uint64_t value = magnitude(sample.values[profile->default_type]);

		function_table_stack(&table, &sample, &rows);
		vector_foreach(row, &rows) {
			uint64_t *weight = u64_vector_at(&search->weights, *row);

			*weight = MIN(*weight + value, PROFILE_MAX_SUM);
		}
	}
}

/* Returns the change of the total, or 0 if that is noise. */
static int64_t search_begin(struct search *search)
{
	const struct profile *profile = search->profile;
	uint64_t sums[SIDE_COUNT] = {};
	size_t compared = 0;

	sides_sum(profile, sums);
	search->smallest = SMALLEST_SHARE * (double)MAX(sums[SIDE_NOW], sums[SIDE_BASE]);
	weights_sum(search);
	call_paths_init(&search->paths, profile);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		const struct call_path *path = sample_visit(search, i);

		if (!search->value)
			continue;
		vector_push(&search->rest, i);
		open_add(search, path, 1);
	}
	vector_foreach(count, &search->open.counts)
		compared += suspect_of(&search->open, count).caller == ANY_CALLER &&
			    (double)(count->sides[SIDE_NOW] + count->sides[SIDE_BASE]) >=
				    FEWEST_SAMPLES * MIN(search->noise.weights[SIDE_NOW],
							 search->noise.weights[SIDE_BASE]);
	search->limit = noise_limit_among(2 * compared);
	return noise_explains(search->noise, sums) ? 0 : sides_change(sums);
}

static int size_compare(const void *a, const void *b)
{
	return COMPARE(magnitude(sides_change(((const struct cause *)b)->sides)),
		       magnitude(sides_change(((const struct cause *)a)->sides)));
}

static void causes_add(struct search *search, struct causes *causes, size_t most)
{
	enum finding found;

	while (causes->count < most && (found = cause_find(search, &causes->items[causes->count])))
		causes->count += found == FOUND_CAUSE;
}

void causes_find(const struct profile *profile, struct noise noise, struct causes *ret)
{
	_cleanup_(search_deinit) struct search search = { .profile = profile, .noise = noise };
	_cleanup_(tally_deinit) struct tally services = {};
	size_t leading;

	*ret = (struct causes){};
	search.sign = search_begin(&search) < 0 ? -1 : 1;
	services_add(&search, &search.rest, &services);
	/* The other direction has the first claim to the last place. */
	causes_add(&search, ret, MAX_CAUSES - 1);
	leading = ret->count;
	search.sign *= -1;
	causes_add(&search, ret, MAX_CAUSES);
	if (ret->count == MAX_CAUSES - 1 && leading == ret->count) {
		search.sign *= -1;
		causes_add(&search, ret, MAX_CAUSES);
		leading = ret->count;
	}
	qsort(ret->items, leading, sizeof(*ret->items), size_compare);
	qsort(ret->items + leading, ret->count - leading, sizeof(*ret->items), size_compare);
	for (size_t i = 0; i < ret->count; i++)
		ret->items[i].has_other_services = services.counts.count > 1;
}

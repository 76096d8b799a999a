#include "daemon/query/query.h"

#include <malloc.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "daemon/query/oom_history.h"
#include "daemon/query/window_loads.h"
#include "daemon/store/history_merge.h"
#include "proto/formats/read.h"
#include "proto/profile/labels.h"
#include "proto/profile/noise.h"
#include "proto/profile/oom_kills.h"

#define MAX_HINTS 12

/* Sides whose lengths differ by more than a fiftieth get a warning. */
#define UNEQUAL_DIVISOR 50

/* A range is short, and keeps its pids, if it is within either of these. */
#define SHORT_DURATION (16 * MINUTE)
#define SHORT_SIZE (4 * MIB)

struct run {
	const struct query *query;
	const struct format *format;
	struct query_result *result;
	struct merge merge;
	struct string_vector keys; /* of the labels that the merge keeps */
	bool has_ids;		   /* they include pid and tid only since those are cheap */
	int folder;
	struct window_files windows;
	bool has_listed;
	bool is_filtered; /* as it was read */
};

static void run_deinit(struct run *run)
{
	merge_deinit(&run->merge);
	vector_free(&run->keys);
	vector_free(&run->windows);
}

#define refuse(run, failure, ...) ((run)->result->why = xasprintf(__VA_ARGS__), (failure))

static const char *types_list(const struct profile *profile, uint32_t left_out, struct buffer *out)
{
	for (size_t i = 0; i < profile->type_count; i++)
		if (!(left_out >> i & 1))
			buffer_printf(out, "%s%s", out->count ? ", " : "",
				      profile_string(profile, profile->types[i].name));
	return buffer_string(out);
}

static int merge_refuse(struct run *run, int err, const char *name)
{
	if (err == -EFBIG)
		return refuse(
			run, QUERY_IS_TOO_LARGE,
			"with %s, the report takes more than %zu MiB; select less, or raise --memory-limit",
			name, run->query->memory_limit / MIB);
	if (err == -EDOM)
		return refuse(
			run, QUERY_FAILED,
			"%s shares no sample type with the profiles before it; report on it alone",
			name);
	if (err == -EOVERFLOW)
		return refuse(run, QUERY_FAILED,
			      "with %s, the values add up to more than 2^62; leave it out", name);
	return refuse(run, QUERY_FAILED,
		      "cannot read %s: %s; run as root, or join the group lsprofd", name,
		      error_text(err));
}

static const char *file_name(const char *path)
{
	return text_equal(path, "-") ? "standard input" : path;
}

static int file_load(struct run *run, const char *path, struct profile **ret)
{
	_cleanup_(vector_freep) struct buffer bytes = {};
	_cleanup_(freep) char *why = NULL;
	size_t limit = run->query->memory_limit;
	struct stat status;
	int err = text_equal(path, "-") ? io_read_rest(STDIN_FILENO, limit / 2, &bytes) :
		  !stat(path, &status) && (size_t)status.st_size > limit / 2 ?
					  -EFBIG :
					  io_read_file(path, limit / 2, &bytes);

	if (err == -EFBIG)
		return refuse(run, QUERY_IS_TOO_LARGE,
			      "cannot read %s: it is larger than %zu MiB; raise --memory-limit",
			      file_name(path), limit / 2 / MIB);
	if (err)
		return refuse(run, QUERY_FAILED, "cannot read %s: %s; %s", file_name(path),
			      error_text(err),
			      err == -EISDIR ?
				      "give the files in it, or --state-dir for a history" :
				      "check its path and who may read it");
	if (profile_read(&bytes, limit, ret, &why))
		return refuse(run, QUERY_FAILED, "cannot read %s: %s", file_name(path), why);
	return 0;
}

static int files_add(struct run *run, const struct string_vector *paths, bool is_base)
{
	vector_foreach(path, paths) {
		_cleanup_(profile_destroyp) struct profile *profile = NULL;
		int failure = file_load(run, *path, &profile), err;

		if (failure)
			return failure;
		err = merge_add(&run->merge, profile, is_base);
		if (err)
			return merge_refuse(run, err, file_name(*path));
	}
	return run->merge.profile ? 0 : refuse(run, QUERY_IS_WRONG, "give a file");
}

static bool has_any_window(const struct run *run)
{
	_cleanup_(vector_freep) struct window_files all = {};

	folder_list(run->folder, &all);
	return all.count;
}

static int range_refuse(struct run *run, struct time_range range, bool is_base)
{
	struct time_range extent = history_extent(&run->windows);
	uint64_t now = clock_read(CLOCK_REALTIME);

	if (!run->windows.count && (run->query->kind != KIND_CPU || has_any_window(run)))
		return refuse(
			run, QUERY_IS_EMPTY,
			"the history has no %s window; choose a kind that it has, or add this one to the daemon's --profile",
			kinds[run->query->kind].name);
	if (!run->windows.count)
		return refuse(
			run, QUERY_IS_EMPTY,
			"the history has no window yet; the daemon adds one at the end of each --interval");
	return refuse(run, QUERY_IS_EMPTY, "the history has nothing %s%s %s; it covers %s",
		      is_base ? "for the base " : "",
		      !range.since	   ? "before" :
		      range.until == NEVER ? "after" :
					     "from",
		      !range.since	   ? date_format(MIN(range.until, now)).text :
		      range.until == NEVER ? date_format(range.since).text :
					     dates_format(range.since, range.until).text,
		      dates_format(extent.since, extent.until).text);
}

/* The kind of a file is not known before it is read. */
static bool shows_waits(const struct query *query, const struct format *format)
{
	return format->wall_labels && (query->kind == KIND_WALL || query->main.files.count);
}

static void keys_choose(struct run *run, bool has_ids)
{
	const struct query *query = run->query;
	const char *const *labels =
		shows_waits(query, run->format) ? run->format->wall_labels : run->format->labels;

	/* A pipe cannot be read again to list the labels that --by can take. */
	if (!labels || (query->keys.count && query->main.files.count))
		return;
	run->keys.count = 0;
	for (const char *const *key = labels; *key; key++)
		vector_push(&run->keys, *key);
	vector_foreach(key, &query->keys)
		vector_push(&run->keys, *key);
	run->has_ids = has_ids;
	if (has_ids) {
		vector_push(&run->keys, "pid");
		vector_push(&run->keys, "tid");
	}
	run->merge.settings.keys = &run->keys;
}

static bool is_short(const struct window_files *files)
{
	uint64_t duration = 0, size = 0;

	vector_foreach(file, files) {
		duration += file->duration;
		size += file->size;
	}
	return duration <= SHORT_DURATION || size <= SHORT_SIZE;
}

static int loads_add(struct run *run, const struct window_files *chosen, size_t *damaged)
{
	const struct query *query = run->query;
	struct load_query load = { .selector = &query->selector,
				   .filter = &query->filter,
				   .key = query->keys.count ? query->keys.items[0] : SERVICE_KEY,
				   .needs_all_types = query->sample_type,
				   .limit = query->memory_limit };

	run->is_filtered = true;
	return window_loads_read(run->folder, chosen, &load, &run->merge.profile, damaged);
}

static int range_add(struct run *run, struct time_range range, bool is_base)
{
	_cleanup_(vector_freep) struct window_files chosen = {};
	size_t damaged = 0;
	int err;

	if (!run->has_listed)
		folder_list_kind(run->folder, run->query->kind, &run->windows);
	run->has_listed = true;
	history_choose(&run->windows, range, &chosen);
	if (!chosen.count)
		return range_refuse(run, range, is_base);
	if (run->has_ids && !is_short(&chosen)) {
		/* The two sides must be alike, so the other is read again. */
		if (is_base && !run->query->main.files.count)
			return merge_refuse(run, -EFBIG, "the history");
		keys_choose(run, false);
	}
	err = run->format->flags & FORMAT_SHOWS_LOAD ?
		      loads_add(run, &chosen, &damaged) :
		      history_merge(run->folder, &chosen, &run->merge, is_base, &damaged);
	if (err)
		return merge_refuse(run, err, "the history");
	if (damaged == chosen.count || !run->merge.profile)
		return refuse(run, QUERY_FAILED,
			      "the windows of that time are damaged or gone; try another time");
	if (!is_base)
		oom_history_fit(run->folder, &run->windows, range, &run->query->selector,
				run->query->memory_limit, run->merge.profile);
	if (damaged)
		vector_push(&run->result->warnings,
			    xasprintf("%zu of %zu windows are damaged, and left out", damaged,
				      chosen.count));
	return 0;
}

/* A base with one open end gets the length that the main side turned out to have. */
static struct time_range base_range(const struct run *run)
{
	const struct profile *main = run->merge.profile;
	uint64_t length = MIN(main->duration, profile_end(main) - main->time);
	struct time_range range = run->query->base.range;

	if (length && range.until == NEVER)
		range.until = range.since + length;
	else if (length && !range.since)
		range.since = range.until - MIN(length, range.until);
	return range;
}

static int source_add(struct run *run, const struct query_source *source, bool is_base)
{
	return source->files.count ?
		       files_add(run, &source->files, is_base) :
		       range_add(run, is_base ? base_range(run) : source->range, is_base);
}

static int sides_add(struct run *run)
{
	int failure = source_add(run, &run->query->main, false);

	if (!failure && query_has_base(run->query))
		failure = source_add(run, &run->query->base, true);
	return failure;
}

/* Ids are the first thing to give up if the history is too large. */
static int inputs_add(struct run *run)
{
	const struct query *query = run->query;
	int failure;

	keys_choose(run, run->format->flags & FORMAT_SHOWS_IDS);
	failure = sides_add(run);
	if (failure != QUERY_IS_TOO_LARGE || !run->has_ids || query->main.files.count ||
	    query->base.files.count)
		return failure;
	query_result_deinit(run->result);
	*run->result = (struct query_result){};
	merge_deinit(&run->merge);
	run->merge = (struct merge){ .settings = run->merge.settings };
	keys_choose(run, false);
	return sides_add(run);
}

/* Loads the last input without the selector, to show which labels could be selected. */
static struct profile *example_load(struct run *run)
{
	const struct query_source *source = &run->query->main;
	_cleanup_(vector_freep) struct window_files chosen = {};
	_cleanup_(merge_deinit) struct merge merge = { .settings.limit = run->query->memory_limit };
	struct profile *profile = NULL;
	size_t damaged = 0;

	if (source->files.count) {
		/* A pipe is empty by now. */
		if (!io_is_regular_file(*vector_last(&source->files)) ||
		    file_load(run, *vector_last(&source->files), &profile))
			free(TAKE_PTR(run->result->why));
		return profile;
	}
	history_choose(&run->windows, source->range, &chosen);
	vector_remove(&chosen, 0, chosen.count - MIN(chosen.count, MAX_HINTS));
	history_merge(run->folder, &chosen, &merge, false, &damaged);
	return merge.profile ? merge_finish(&merge) : NULL;
}

/* Lists the values that @key has, or with NULL the keys. */
static void hints_list(const struct profile *profile, const char *key, struct buffer *out)
{
	_cleanup_(interner_deinit) struct interner seen = {};

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		for (size_t j = 0; j < sample.label_count; j++) {
			const struct profile_label *label = &sample.labels[j];
			const char *text = profile_string(profile, label->key);
			uint32_t count = interner_count(&seen);
			char digits[24];

			if (key && !text_equal(text, key))
				continue;
			snprintf(digits, sizeof(digits), "%ld", label->number);
			text = !key	   ? text :
			       label->text ? profile_string(profile, label->text) :
					     digits;
			if (interner_add_string(&seen, text) < count)
				continue;
			buffer_printf(out, "%s%.60s", count ? ", " : "",
				      count < MAX_HINTS ? text : "...");
			if (count == MAX_HINTS)
				return;
		}
	}
}

static bool matches_any(const struct profile *profile, struct selector alone)
{
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);

		if (selector_matches(&alone, profile, &sample))
			return true;
	}
	return false;
}

static int selection_refuse(struct run *run)
{
	_cleanup_(profile_destroyp) struct profile *example = example_load(run);
	_cleanup_(vector_freep) struct buffer hints = {};
	const char *key = NULL;

	vector_foreach(term, &run->query->selector)
		if (!key && example &&
		    !matches_any(example, (struct selector){ .items = term, .count = 1 }))
			key = term->key;
	vector_foreach(choice, &run->query->selector.choices)
		if (!key && example && !choice->is_excluded &&
		    !matches_any(example,
				 (struct selector){ .choices = { .items = choice, .count = 1 } }))
			key = choice->key;
	if (!key)
		return refuse(run, QUERY_IS_EMPTY,
			      "no sample matches the selection; select less narrowly");
	hints_list(example, key, &hints);
	if (hints.count)
		return refuse(run, QUERY_IS_EMPTY,
			      "no sample matches the selection; %s has values such as %s", key,
			      buffer_string(&hints));
	hints_list(example, NULL, &hints);
	return refuse(run, QUERY_IS_EMPTY, "no sample matches the selection; %s%s",
		      hints.count ? "there are the labels " : "select less narrowly",
		      buffer_string(&hints));
}

static char *title_make(const struct run *run, const struct query_source *source, uint64_t start,
			uint64_t end)
{
	const struct string_vector *files = &source->files;
	struct buffer title = {};

	buffer_append_string(&title,
			     files->count ? text_base_name(file_name(files->items[0])) : "History");
	if (files->count > 1)
		buffer_printf(&title, " and %zu more", files->count - 1);
	if (start)
		buffer_printf(&title, ", %s", dates_format(start, end).text);
	selector_describe(&run->query->selector, &title);
	if (source == &run->query->main)
		filter_describe(&run->query->filter, &title);
	if (source == &run->query->base && run->query->normalizes)
		buffer_append_string(&title, ", normalized");
	return buffer_string(&title);
}

static int type_choose(struct run *run, struct profile *profile)
{
	_cleanup_(vector_freep) struct buffer names = {};
	const char *wanted = run->query->sample_type;

	if (!wanted)
		return 0;
	profile->default_type = profile_find_type(profile, wanted);
	if (profile->default_type != PROFILE_NONE)
		return 0;
	return refuse(run, QUERY_IS_WRONG, "there is no sample type '%.100s'; give one of %s",
		      wanted, types_list(profile, 0, &names));
}

static void shortfall_warn(struct run *run)
{
	_cleanup_(vector_freep) struct buffer text = {};
	const struct query *query = run->query;
	const struct merge *merge = &run->merge;
	bool has_files = query->main.files.count || query->base.files.count;

	if (merge->shortfall.thinned)
		vector_push(
			&run->result->warnings,
			xasprintf(
				"the CPU limit lowered the rate in %lu window%s, " THINNED_WARNING,
				merge->shortfall.thinned, merge->shortfall.thinned > 1 ? "s" : ""));
	if (!merge->short_inputs)
		return;
	buffer_append_string(&text, "naming was cut short");
	if (!has_files || merge->inputs > 1)
		buffer_printf(&text, " in %zu of %zu %s%s", merge->short_inputs, merge->inputs,
			      has_files ? "profile" : "window", merge->inputs > 1 ? "s" : "");
	vector_push(&run->result->warnings, xasprintf("%s, so %s", buffer_string(&text),
						      shortfall_describe(merge->shortfall)));
}

static void warnings_add(struct run *run)
{
	_cleanup_(vector_freep) struct buffer names = {};
	const struct merge *merge = &run->merge;
	uint64_t shorter = MIN(merge->base_duration, merge->profile->duration);
	uint64_t longer = MAX(merge->base_duration, merge->profile->duration);

	if (query_reads_history(run->query) && !run->query->normalizes && shorter &&
	    longer - shorter > longer / UNEQUAL_DIVISOR)
		vector_push(
			&run->result->warnings,
			xasprintf(
				"the base covers %.1fs and the other side %.1fs; normalize to compare their shares",
				(double)merge->base_duration / 1e9,
				(double)merge->profile->duration / 1e9));
	if (merge->lost_types >> merge->profile->default_type & 1 && !run->query->sample_type)
		vector_push(&run->result->warnings,
			    xasprintf("the profiles have only these sample types in common: %s",
				      types_list(merge->profile, merge->lost_types, &names)));
	shortfall_warn(run);
}

static bool has_values(const struct profile *profile)
{
	vector_foreach(value, &profile->values)
		if (*value)
			return true;
	return false;
}

static int keys_check(struct run *run, const struct profile *profile)
{
	vector_foreach(key, &run->query->keys) {
		_cleanup_(profile_destroyp) struct profile *example = NULL;
		_cleanup_(vector_freep) struct buffer hints = {};

		if (!has_values(profile) || profile_has_label(profile, *key))
			continue;
		example = run->windows.count ? example_load(run) : NULL;
		hints_list(example ?: profile, NULL, &hints);
		return refuse(run, QUERY_IS_WRONG, "no sample has the label '%.100s'; %s%s", *key,
			      hints.count ? "give one of " : "leave --by out",
			      buffer_string(&hints));
	}
	return 0;
}

static struct run run_make(const struct query *query, const struct format *format,
			   struct query_result *result)
{
	/* A file may be a difference by itself. */
	bool needs_lines =
		shows_waits(query, format) || (format->flags & FORMAT_NAMES_CAUSES &&
					       (query_has_base(query) || query->main.files.count));

	return (struct run){
		.query = query,
		.format = format,
		.result = result,
		.merge.settings = { .selector = &query->selector,
				    .detail = needs_lines ? DETAIL_LINES : format->detail,
				    .keeps_moments = format->flags & FORMAT_KEEPS_MOMENTS,
				    .spreads = format->flags & FORMAT_NEEDS_MOMENTS,
				    .limit = query->memory_limit ?: SIZE_MAX,
				    .drops_empty = kinds[query->kind].is_level },
		.folder = -1,
	};
}

/* Applies the filters and the grouping to the result. */
static int result_shape(struct run *run)
{
	const struct query *query = run->query;
	struct profile *profile = run->result->profile;
	int failure = type_choose(run, profile) ?: keys_check(run, profile);

	if (failure)
		return failure;
	if (!run->is_filtered)
		filter_apply(&query->filter, profile);
	if (!(run->format->flags & FORMAT_GROUPS_ITSELF))
		profile_add_label_frames(profile, &query->keys);
	return filter_is_empty(&query->filter) || has_values(profile) ?
		       0 :
		       refuse(run, QUERY_IS_EMPTY,
			      "the filters leave no sample; filter less narrowly");
}

/* A process may be killed without a sample in the range. */
static bool shows_oom_kill(const struct run *run)
{
	return run->format->flags & FORMAT_SHOWS_OOM_KILLS && oom_kills_exist(run->merge.profile);
}

int query_run(const struct query *query, int folder, const struct format *format,
	      struct query_result *result)
{
	_cleanup_(run_deinit) struct run run = run_make(query, format, result);
	struct merge *merge = &run.merge;
	int failure;

	run.folder = folder;
	failure = inputs_add(&run);
	if (failure)
		return failure;
	if (!selector_is_empty(&query->selector) && !shows_oom_kill(&run) &&
	    (run.is_filtered ? !has_values(merge->profile) : !profile_sample_count(merge->profile)))
		return selection_refuse(&run);
	/* The totals to make equal are those before any filter. */
	if (query->normalizes &&
	    (!(format->flags & FORMAT_NORMALIZES_ITSELF) || !filter_is_empty(&query->filter)))
		result->base_scale = merge_normalize(merge);
	warnings_add(&run);
	if (!query->main.files.count && shows_oom_kill(&run))
		oom_history_find_stacks(folder, merge->profile, query->memory_limit,
					&result->oom_leads);
	result->profile = merge_finish(merge);
	result->title =
		title_make(&run, &query->main, result->profile->time, profile_end(result->profile));
	result->base_time = merge->base_time;
	result->base_end = merge->base_end;
	result->base_duration = merge->base_duration;
	if (query_has_base(query))
		result->base_title =
			title_make(&run, &query->base, merge->base_time, merge->base_end);
	return result_shape(&run);
}

int query_run_on(const struct query *query, const struct profile *profile, const char *title,
		 const struct format *format, struct query_result *result)
{
	_cleanup_(run_deinit) struct run run = run_make(query, format, result);
	struct buffer text = {};
	int err = merge_add(&run.merge, profile, false);

	if (err)
		return merge_refuse(&run, err, "the snapshot");
	buffer_append_string(&text, title);
	filter_describe(&query->filter, &text);
	result->title = buffer_string(&text);
	result->profile = merge_finish(&run.merge);
	return result_shape(&run);
}

void query_fill_view(const struct query *query, const struct query_result *result,
		     struct view *view)
{
	view->title = result->title;
	view->base_title = result->base_title;
	view->base_time = result->base_time;
	view->base_end = result->base_end;
	view->base_scale = result->base_scale;
	view->normalizes = query->normalizes && query_has_base(query) && !result->base_scale;
	view->has_chosen_type = query->sample_type;
	view->oom_leads = &result->oom_leads;
	view->keys = &query->keys;
	view->focus = query->filter.patterns[FILTER_FOCUS];
}

void query_tune_allocator(void)
{
	mallopt(M_MMAP_THRESHOLD, 8 * MIB);
	mallopt(M_TRIM_THRESHOLD, 32 * MIB);
	mallopt(M_ARENA_MAX, 1);
}

void query_deinit(struct query *query)
{
	vector_free(&query->main.files);
	vector_free(&query->base.files);
	selector_deinit(&query->selector);
	filter_deinit(&query->filter);
	vector_free(&query->keys);
}

void query_result_deinit(struct query_result *result)
{
	profile_destroy(result->profile);
	free(result->title);
	free(result->base_title);
	vector_foreach(warning, &result->warnings)
		free(*warning);
	vector_free(&result->warnings);
	vector_free(&result->oom_leads);
	free(result->why);
}

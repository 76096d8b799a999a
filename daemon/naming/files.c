/* Names locations in files: from the cache on disk, and else through the sandbox. */
#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/common/log.h"
#include "daemon/host/files/debug.h"
#include "daemon/inspect/split_search.h"
#include "daemon/naming/naming.h"
#include "symbolize/cache/name_store.h"
#include "symbolize/sandbox/cpu_gate.h"
#include "symbolize/sandbox/reader.h"

/* A fiftieth of a CPU may go into reading DWARF, and a minute at once. */
#define DWARF_TIME_SHARE 50
#define MAX_DWARF_DEBT (60 * SECOND * DWARF_TIME_SHARE)

/* A read that has failed this often in a row is tried without debug host, which may be the cause.
 */
#define SUSPICIOUS_FAILURES 2

/* A window waits for a retry that is due within this time. */
#define RETRY_TIMEOUT (2 * SECOND)

struct name_job {
	struct job job;
	struct namer *namer;
	struct window *window; /* or NULL, once that waits for it no longer */
	struct file *file;
	struct unnamed_vector unnamed; /* the loop's alone */
	struct u64_vector offsets;     /* the job's; those that the cache has are taken out */
	struct name_request request;
	struct cache_key key;
	struct unpacked_store unpacked;
	struct split_search split;
	enum name_depth depth;
	bool is_full; /* it reads all that the key promises */
	bool is_postponed;
	bool had_names;
	bool caches_sections;
	bool has_stored;

	struct name_list stored;
	struct name_list fresh;
	size_t loaded;
	int result;
	struct dwarf_outcome dwarf;
	int store_error;
};

static bool job_has_read(const struct name_job *job)
{
	return job->offsets.count && job->request.program.fd >= 0;
}

static bool job_is_complete(const struct name_job *job)
{
	return job->is_full && !job->result && !job->dwarf.error;
}

static void job_run(struct job *base)
{
	struct name_job *job = (struct name_job *)base;
	struct host *host = job->namer->host;
	struct cache_folder *cache = host->settings.names.cache;
	size_t asked = job->offsets.count;

	if (cache && job->has_stored)
		job->has_stored = name_store_load(cache, &job->key, &job->offsets, &job->stored);
	job->loaded = asked - job->offsets.count;
	if (!job_has_read(job))
		return;
	job->result = reader_read_names(&host->inspector.helper, &job->request, &job->offsets,
					&job->fresh, &job->dwarf);
	opener_close(&job->split.opener);
	if (cache && job_is_complete(job) && !job->split.has_missed)
		job->store_error = name_store_append(cache, &job->key, &job->fresh);
}

static void dwarf_report(struct host *host, struct file *file, int err)
{
	if (file->names.trouble.reported)
		return;
	file->names.trouble.reported = true;
	host->counters.file_failures++;
	if (failures_may_log(&host->failures))
		log_line(
			"cannot read the debug information of %s: %s; its names come from symbol tables%s",
			file->path, reader_explain(err == -ENOEXEC ? -EBADMSG : err),
			reader_error_is_transient(err) ? " until it is tried again" : "");
}

/* A debug file that is bad, or is being replaced, must not cost the program's own names. */
static enum name_depth depth_left(const struct name_job *job)
{
	bool has_debug = job->request.debug.fd >= 0 || job->request.shared.fd >= 0;
	int err = job->result;

	if (!err)
		return NAMES_WITHOUT_DWARF;
	if (err == -EDQUOT || !has_debug ||
	    (reader_error_is_transient(err) && err != -ETIMEDOUT && err != -ETIME &&
	     job->file->names.trouble.backoff.failures < SUSPICIOUS_FAILURES))
		return NAMES_NONE;
	return NAMES_WITHOUT_DEBUG_FILES;
}

/* Returns whether another read may give the job's locations more. */
static bool trouble_note(struct name_job *job)
{
	struct name_trouble *trouble = &job->file->names.trouble;
	struct host *host = job->namer->host;
	enum name_depth left = depth_left(job);
	int err = job->result ?: job->dwarf.error;

	if (!err && job->is_full)
		trouble->backoff = (struct backoff){};
	if (!err || err == -ECANCELED)
		return false;
	/* The addresses alone may fit in memory, though they did not with the code around them. */
	if (job->request.reads_ahead && !reader_error_is_transient(err)) {
		job->file->names.trouble.has_read_ahead_failed = true;
		return true;
	}
	if (left == NAMES_NONE)
		failures_report(&host->failures, job->file, err);
	else if (job->result != -ESTALE)
		dwarf_report(host, job->file, err);
	if (err == -EBADMSG || err == -ENOMEM || err == -ENOEXEC) {
		trouble->permanent = MAX(trouble->permanent, left);
		return job->result != 0;
	}
	if (left == NAMES_NONE && !reader_error_is_transient(err))
		return false;
	trouble->temporary = left;
	trouble->was_crowded_out = err == -ENOBUFS;
	failures_back_off(&host->failures, &trouble->backoff, err);
	return true;
}

static void store_error_note(struct namer *namer, int err)
{
	const struct name_settings *settings = &namer->host->settings.names;

	if (!err || namer->has_cache_failed ||
	    (settings->shares_disk && io_disk_is_unwritable(err)))
		return;
	log_line("cannot keep names in %s: %s; they are read again after a restart",
		 settings->cache->path, error_text(err));
	namer->has_cache_failed = true;
}

/* Whether the fresh names are the best that the file will ever give. */
static bool job_is_final(const struct name_job *job)
{
	enum name_depth reached = job->dwarf.error ? NAMES_WITHOUT_DWARF : job->depth;

	return job_is_complete(job) || (!job->result && reached != NAMES_ALL &&
					job->file->names.trouble.permanent >= reached);
}

static void names_keep(struct name_job *job)
{
	struct file *file = job->file;

	file->names.was_unpacked |= job->caches_sections && !job->unpacked.may_write;
	if (job->key.stamp != file->names.debug_stamp)
		return;
	/* The names here may have been dropped while it ran. */
	file->names.has_more_on_disk =
		job->has_stored || (job->had_names && !file->names.full.ranges.count);
	job->namer->host->files.names_memory +=
		name_list_memory(&job->stored) + name_list_memory(&job->fresh);
	name_list_merge(&file->names.full, &job->stored);
	name_list_merge(job_is_final(job) ? &file->names.full : &file->names.lesser, &job->fresh);
	if (job_is_complete(job))
		name_list_deinit(&file->names.lesser);
}

/* A location that a retry may give more goes back to its window. */
static void locations_settle(struct name_job *job, bool may_retry)
{
	struct window *window = job->window;
	bool is_final = job_is_final(job);

	vector_foreach(unnamed, &job->unnamed) {
		bool is_stored = name_list_find(&job->stored, unnamed->offset);

		if (window->profile && !is_stored && may_retry) {
			vector_push(&window->unnamed, *unnamed);
			continue;
		}
		if (window->profile)
			location_name(window, unnamed, is_stored ? &job->stored : &job->fresh);
		if (!is_stored && !is_final) {
			window->names_without_dwarf += job->fresh.ranges.count != 0;
			window->names_late += job->is_postponed || job->result == -ECANCELED;
		}
		file_release(job->file);
	}
	window->jobs--;
}

static void dwarf_job_remove(struct namer *namer, const struct name_job *job)
{
	for (size_t i = 0; i < namer->dwarf_jobs.count; i++) {
		if (namer->dwarf_jobs.items[i] == job) {
			vector_remove(&namer->dwarf_jobs, i, 1);
			job->file->names.has_dwarf_job = false;
		}
	}
}

static void job_finish(struct job *base)
{
	struct name_job *job = (struct name_job *)base;
	struct namer *namer = job->namer;
	struct host *host = namer->host;
	bool may_retry = job_has_read(job) && trouble_note(job);

	host->counters.name_reads += job_has_read(job);
	host->counters.names_from_disk += job->loaded;
	namer->dwarf_paid_at =
		MAX(namer->dwarf_paid_at, clock_now()) + job->dwarf.cpu_time * DWARF_TIME_SHARE;
	/* With debug host, a timeout does not say whose file system it is. */
	if (job_has_read(job) && (!job->result || depth_left(job) == NAMES_NONE))
		failures_note_device(&host->failures, job->file->id.device, job->result);
	store_error_note(namer, job->store_error);
	names_keep(job);
	if (job->window)
		locations_settle(job, may_retry && namer->worker);
	dwarf_job_remove(namer, job);
	job->file->names.jobs--;
	file_release(job->file);
	vector_free(&job->unnamed);
	vector_free(&job->offsets);
	split_search_deinit(&job->split);
	name_list_deinit(&job->stored);
	name_list_deinit(&job->fresh);
	free(job);
}

/*
 * A file that has been read twice is likely to be read again. Go's table of lines is too large to
 * read ahead.
 */
static bool is_worth_reading_ahead(const struct host *host, const struct file *file)
{
	return file->names.full.ranges.count && !file->names.trouble.has_read_ahead_failed &&
	       !(file->facts.name_sources & NAMES_FROM_GO) &&
	       name_list_memory(&file->names.full) < host->files.names_limit / 4;
}

/* What can be done for a window's locations in one file, at the moment. */
struct name_plan {
	enum name_depth depth;
	bool has_debug;	   /* the names that the file should have are from debug files too */
	bool has_dwarf;	   /* and from DWARF */
	bool is_full;	   /* a read at this depth gives those */
	bool is_postponed; /* nothing is read, for a cause that will pass */
	bool must_wait;
};

static bool is_hurried(const struct namer *namer, const struct window *window, uint64_t now)
{
	return window->is_hurried || now >= namer->host->inspector.helper.hurry_at;
}

static bool dwarf_is_affordable(struct namer *namer, const struct window *window, uint64_t now)
{
	return !is_hurried(namer, window, now) && namer->dwarf_paid_at < now + MAX_DWARF_DEBT &&
	       reader_budget_allows(&reader_budget, now, DWARF_RESERVE) &&
	       cpu_gate_allows(USE_DWARF);
}

/* Names are worth several quick retries. DWARF is worth one, unless it only has to wait its turn.
 */
static bool retry_is_awaited(const struct namer *namer, const struct window *window,
			     const struct name_trouble *trouble, uint64_t now)
{
	if (backoff_allows(&trouble->backoff, now) ||
	    !backoff_allows(&trouble->backoff, now + RETRY_TIMEOUT))
		return false;
	if (trouble->temporary == NAMES_NONE)
		return now < namer->host->inspector.helper.deadline;
	return (trouble->backoff.failures == 1 || trouble->was_crowded_out) &&
	       !is_hurried(namer, window, now);
}

static struct name_plan plan_make(struct namer *namer, const struct window *window,
				  struct file *file)
{
	const struct name_trouble *trouble = &file->names.trouble;
	const struct debug_choice *choice = &file->debug.choice;
	struct name_plan plan = { .depth = trouble->permanent };
	uint64_t now = clock_now();
	bool reads_dwarf;

	if (!backoff_allows(&trouble->backoff, now))
		plan.depth = MAX(plan.depth, trouble->temporary);
	if (failures_device_is_slow(&namer->host->failures, file->id.device))
		plan.depth = NAMES_NONE;
	plan.is_postponed = plan.depth == NAMES_NONE && trouble->permanent != NAMES_NONE;
	if (!file_is_open(file))
		plan.depth = NAMES_NONE;

	plan.has_debug =
		plan.depth == NAMES_NONE || choice->debug.fd >= 0 || choice->shared.fd >= 0;
	plan.has_dwarf = trouble->permanent == NAMES_ALL &&
			 ((file->facts.name_sources | (plan.has_debug ? choice->name_sources : 0)) &
			  NAMES_FROM_DWARF);
	if (plan.has_dwarf && !dwarf_is_affordable(namer, window, now))
		plan.depth = MAX(plan.depth, NAMES_WITHOUT_DWARF);
	reads_dwarf = plan.has_dwarf && plan.depth == NAMES_ALL;
	plan.is_full = reads_dwarf == plan.has_dwarf &&
		       plan.depth < (plan.has_debug ? NAMES_WITHOUT_DEBUG_FILES : NAMES_NONE);

	/*
	 * A file has one job at a time, since the next can use the names that the first has read.
	 */
	plan.must_wait = file->descriptor.is_opening ||
			 file->names.jobs > (window->is_hurried && file->names.has_dwarf_job) ||
			 (!is_hurried(namer, window, now) &&
			  !debug_is_ready(&namer->host->debug_finder, file)) ||
			 (reads_dwarf && namer->dwarf_jobs.count == MAX_DWARF_JOBS) ||
			 retry_is_awaited(namer, window, trouble, now);
	return plan;
}

static struct name_job *job_create(struct namer *namer, struct window *window, struct file *file,
				   const struct name_plan *plan)
{
	const struct debug_choice *choice = &file->debug.choice;
	const struct name_settings *settings = &namer->host->settings.names;
	struct name_job *job = NEW(struct name_job);

	*job = (struct name_job){ .job = { NULL, job_run, job_finish },
				  .namer = namer,
				  .window = window,
				  .file = file_hold(file),
				  .depth = plan->depth,
				  .is_full = plan->is_full,
				  .is_postponed = plan->is_postponed,
				  .had_names = file->names.full.ranges.count };
	job->request = (struct name_request){
		.program = backups_content(&namer->host->mappings.backups, file),
		.debug = choice->debug,
		.shared = choice->shared,
		.build_id = file->facts.build_id,
		.split = &job->split.base,
		.style = settings->style,
		.with_dwarf = plan->has_dwarf && plan->depth == NAMES_ALL,
		.reads_ahead = is_worth_reading_ahead(namer->host, file),
		.unpacked = settings->cache && plan->is_full ? &job->unpacked : NULL,
		.functions = file->has_functions ? &file->functions : NULL,
		.pool = job->had_names ? files_reader_pool(&namer->host->files, file) : NULL,
	};
	split_search_init(&job->split, &namer->host->inspector.helper,
			  &namer->host->debug_finder.places,
			  &(struct debug_subject){
				  .path = file->path, .id = &file->id, .root = file->debug.root },
			  choice->path);
	if (plan->depth == NAMES_NONE)
		job->request.program.fd = -1;
	if (plan->depth >= NAMES_WITHOUT_DEBUG_FILES)
		job->request.debug.fd = job->request.shared.fd = -1;
	job->key = (struct cache_key){ file->id, plan->has_debug ? debug_choice_stamp(choice) : 0,
				       file->facts.build_id, settings->style, plan->has_dwarf };
	/*
	 * Sections are cached only once, and only from a file's second read, which bounds what is
	 * written. A program with a debug file has been installed, so its first read counts too.
	 */
	job->caches_sections =
		(job->had_names || job->request.debug.fd >= 0) && !file->names.was_unpacked;
	job->unpacked = (struct unpacked_store){ settings->cache, &job->key, job->caches_sections };
	job->has_stored =
		file->names.has_more_on_disk || !job->had_names || plan->depth == NAMES_NONE;
	if (job->request.with_dwarf)
		vector_push(&namer->dwarf_jobs, job);
	file->names.has_dwarf_job |= job->request.with_dwarf;
	file->names.jobs++;
	window->jobs++;
	return job;
}

static int unnamed_compare(const void *a, const void *b)
{
	const struct unnamed *first = a, *second = b;

	return COMPARE(first->file->serial, second->file->serial) ?:
		       COMPARE(first->offset, second->offset);
}

/* Returns whether the names in memory have done. */
static bool name_from_memory(struct window *window, const struct unnamed *unnamed,
			     const struct name_plan *plan)
{
	const struct name_list *names = &unnamed->file->names.full;

	if (!name_list_find(names, unnamed->offset)) {
		names = &unnamed->file->names.lesser;
		if (plan->is_full || plan->must_wait || !name_list_find(names, unnamed->offset))
			return false;
		window->names_without_dwarf++;
	}
	location_name(window, unnamed, names);
	file_release(unnamed->file);
	return true;
}

/* Takes the locations from *@next on that are in one file. Those that wait move down to *@kept. */
static void file_name(struct namer *namer, struct window *window, size_t *next, size_t *kept)
{
	struct unnamed_vector *all = &window->unnamed;
	struct file *file = all->items[*next].file;
	struct name_plan plan = plan_make(namer, window, file);
	struct name_job *job = NULL;

	for (; *next < all->count && all->items[*next].file == file; ++*next) {
		const struct unnamed *unnamed = &all->items[*next];

		if (name_from_memory(window, unnamed, &plan))
			continue;
		if (plan.must_wait || (job && job->unnamed.count == READER_MAX_OFFSETS)) {
			all->items[(*kept)++] = *unnamed;
			continue;
		}
		job = job ?: job_create(namer, window, file, &plan);
		vector_push(&job->unnamed, *unnamed);
		vector_push(&job->offsets, unnamed->offset);
	}
	if (job)
		worker_submit(namer->worker, &job->job);
}

void namer_name_file(struct namer *namer, struct window *window, const struct file *file)
{
	struct unnamed_vector *all = &window->unnamed;
	size_t kept = 0;

	/* A closed window comes here in each turn of the loop, for as long as it waits. */
	vector_sort_again(all, unnamed_compare);
	for (size_t next = 0; next < all->count;) {
		if (!file || all->items[next].file == file)
			file_name(namer, window, &next, &kept);
		else
			all->items[kept++] = all->items[next++];
	}
	all->count = kept;
}

void namer_name_files(struct namer *namer, struct window *window)
{
	namer_name_file(namer, window, NULL);
}

void namer_forbid_pause(struct namer *namer, const struct file *file)
{
	vector_foreach(job, &namer->dwarf_jobs)
		if ((*job)->file == file)
			(*job)->request.must_not_pause = true;
}

/* The DWARF jobs go on, for the windows to come. */
void namer_hurry(struct namer *namer, struct window *window)
{
	window->is_hurried = true;
	vector_foreach(job, &namer->dwarf_jobs) {
		if ((*job)->window != window)
			continue;
		vector_foreach(unnamed, &(*job)->unnamed)
			vector_push(&window->unnamed, *unnamed);
		(*job)->window = NULL;
		window->jobs--;
	}
}

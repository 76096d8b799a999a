#include "daemon/files/tables.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "symbolize/helper/reader.h"

/* A table sampled this recently is not evicted for another: the two would only take turns. */
#define EVICTION_GRACE SECOND

#define MEMORY_RETRY (2 * SECOND)
#define ACCESS_RETRY (30 * SECOND)

/* Samples wait for a retry that is due within this time. */
#define RETRY_PATIENCE SECOND

/* It runs twice if the reader first gives a partial table. */
struct table_job {
	struct job job;
	struct files *files;
	struct file *file;
	size_t max_rows;
	bool is_reload;
	int result;
	struct child reader;
	struct file_facts facts;
	struct unwind_table table;
	struct unwind_table partial;
};

static void failure_set(struct file *file, enum stop failure, uint64_t pause)
{
	file->failure = failure;
	file->backoff.retry_at = pause == NEVER ? NEVER : clock_now() + pause;
}

static bool has_failed_at(const struct file *file, uint64_t time)
{
	return file->failure && !backoff_allows(&file->backoff, time);
}

/* Evicts tables that free at least @pages, or none if those that may go would not be enough. */
static bool evict(struct files *files, size_t pages)
{
	_cleanup_(vector_freep) struct file_vector all = {};
	uint64_t now = clock_now();
	size_t count = 0, freed = 0;

	files_by_age(files, &all);
	while (freed < pages && count < all.count &&
	       now - all.items[count]->last_used > EVICTION_GRACE)
		freed += all.items[count++]->table.pages.count;
	if (freed < pages)
		return false;
	all.count = count;
	vector_foreach(file, &all) {
		files->counters->table_evictions += (*file)->table.pages.count != 0;
		(*file)->was_evicted |= (*file)->table.pages.count != 0;
	}
	files->unpublish_evicted(files->context);
	vector_foreach(file, &all)
		arena_release(&files->arena, &(*file)->table);
	return true;
}

/* A partial table has never been published, so it can go at once. */
static void table_store(struct files *files, struct file *file, const struct unwind_table *table)
{
	arena_release(&files->arena, &file->table);
	file->is_partial = table->is_partial;
	while (arena_store_table(&files->arena, table, &file->table)) {
		size_t lacking = arena_pages_lacking(&files->arena, table);

		/* If it is rules that are lacking, any table may free some. */
		if (!evict(files, MAX(lacking, 1))) {
			file->was_evicted = true;
			failure_set(file, STOP_MEMORY, MEMORY_RETRY);
			return;
		}
	}
	file->was_evicted = false;
	file->failure = STOP_NONE;
}

static void table_run(struct job *base)
{
	struct table_job *job = (struct table_job *)base;

	if (job->partial.is_partial)
		job->result = reader_complete_table(&job->reader, job->max_rows, &job->facts,
						    &job->table);
	else
		job->result = reader_read_table(
			&job->files->helper, &(struct open_file){ job->file->fd, job->file->id },
			job->max_rows, &job->facts, &job->table, &job->reader);
}

/* Runtimes map their generated code from these, to have it writable at another address. */
static bool is_memory_file(const struct file *file)
{
	return text_after(file->path, "/memfd:") || text_after(file->path, "/dev/shm/");
}

static void partial_take(struct table_job *job)
{
	job->partial = job->table;
	job->table = (struct unwind_table){};
	job->partial.rules.items[0] = RULE_STOPPING(STOP_BUSY);
	table_store(job->files, job->file, &job->partial);
	vector_push(&job->files->decoding, job);
	if (job->files->decoding.count == 1)
		worker_submit(job->files->reading, &job->job);
}

static void whole_take(struct table_job *job)
{
	struct file *file = job->file;

	file->backoff = (struct backoff){};
	table_store(job->files, file, &job->table);
	if (file->has_functions)
		return;
	file->functions = job->table.functions;
	file->has_functions = true;
	job->table.functions = (struct function_ranges){};
}

static void retry_plan(struct files *files, struct file *file, int err)
{
	files_back_off(files, &file->backoff, err);
	if (err == -ETIMEDOUT)
		failure_set(file, STOP_FILE_GONE, MEMORY_RETRY);
	else if (!backoff_allows(&file->backoff, clock_now() + RETRY_PATIENCE))
		file->failure = STOP_BUSY;
}

static void failure_take(struct table_job *job, int err)
{
	struct file *file = job->file;
	bool is_too_much = err == -ETIME || err == -ENOMEM || err == -EBADMSG || err == -EFBIG;

	/* Naming is not to try the same. */
	file->has_functions |= is_too_much && err != -ETIME;
	if (job->partial.is_partial && is_too_much) {
		file->has_functions = true;
		/* Code that is too much to read is left without rules. */
		job->partial.rules.items[0] = (struct unwind_rule){};
		job->partial.is_partial = false;
		table_store(job->files, file, &job->partial);
	} else if (file->is_jit || err == -ENOEXEC || err == -EBADMSG || err == -ENOMEM) {
		failure_set(file, STOP_FILE_BAD, NEVER);
	} else if (err == -EFBIG) {
		failure_set(file, STOP_MEMORY, NEVER);
	} else if (reader_error_passes(err)) {
		retry_plan(job->files, file, err);
	} else {
		failure_set(file, STOP_FILE_GONE, ACCESS_RETRY);
	}
	if (!file->is_jit)
		files_report(job->files, file, err);
}

static void job_destroy(struct table_job *job)
{
	child_stop(&job->reader);
	job->file->loading = false;
	unwind_table_deinit(&job->table);
	unwind_table_deinit(&job->partial);
	file_release(job->file);
	free(job);
}

/* There is no worker while the last jobs are finished. */
static void decoding_advance(struct files *files)
{
	vector_remove(&files->decoding, 0, 1);
	if (files->decoding.count && files->reading)
		return worker_submit(files->reading, &files->decoding.items[0]->job);
	vector_foreach(job, &files->decoding)
		job_destroy(*job);
	vector_free(&files->decoding);
}

static void table_finish(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	struct files *files = job->files;
	struct file *file = job->file;
	int err = job->result ?: job->facts.format ? 0 : -ENOEXEC;

	file->last_used = clock_now();
	if (job->facts.format)
		file->facts = job->facts;
	if (job->partial.is_partial)
		decoding_advance(files);
	if (!err && job->table.is_partial && files->reading)
		return partial_take(job);

	child_stop(&job->reader);
	files->reload_credit -= job->is_reload ? (int64_t)job->reader.cpu_time : 0;
	files_note_result(files, file->id.device, job->result);
	file->is_jit =
		!file->facts.format && is_memory_file(file) && (err == -ENOEXEC || err == -ESTALE);
	if (err)
		failure_take(job, err);
	else if (file->facts.format == FORMAT_FOREIGN_ELF)
		failure_set(file, STOP_COMPAT, NEVER);
	else
		whole_take(job);
	job_destroy(job);
}

static void table_submit(struct files *files, struct file *file)
{
	struct table_job *job = NEW(struct table_job);

	*job = (struct table_job){ .job = { NULL, table_run, table_finish },
				   .files = files,
				   .file = file_hold(file),
				   .is_reload = file->was_evicted,
				   .max_rows = arena_max_rows(&files->arena) };
	file->loading = true;
	file->failure = STOP_NONE;
	files->counters->table_loads++;
	worker_submit(files->reading, &job->job);
}

static void table_load(struct files *files, struct mapping *mapping,
		       const struct mapping_route *route)
{
	struct file *file = mapping->file;

	if (file->was_evicted && files->reload_credit < 0)
		failure_set(file, STOP_MEMORY, MEMORY_RETRY);
	else if (files_device_is_slow(files, file->id.device) ||
		 !mapping_reopen(files, mapping, route))
		failure_set(file, STOP_FILE_GONE, MEMORY_RETRY);
	else if (file->fd >= 0)
		table_submit(files, file);
}

static bool has_whole_table(const struct file *file)
{
	return file->table.pages.count && !file->is_partial;
}

bool mapping_prepare(struct files *files, struct mapping *mapping,
		     const struct mapping_route *route)
{
	struct file *file;

	if (!mapping_bind(files, mapping, route))
		return false;
	file = mapping->file;
	if (!file)
		return true;
	file->last_used = MAX(file->last_used, route->time);
	mount_users_note(files, file, route->pid);
	if (has_whole_table(file) || has_failed_at(file, route->time))
		return true;
	if (!file->loading && backoff_allows(&file->backoff, clock_now()))
		table_load(files, mapping, route);
	return file->table.pages.count || has_failed_at(file, route->time);
}

bool mapping_awaits_rule(const struct files *files, const struct mapping *mapping, uint64_t pc,
			 uint64_t time)
{
	const struct file *file = mapping->file;
	struct page_region region;
	struct unwind_rule rule;

	if (!file || !file->is_partial || has_failed_at(file, time))
		return false;
	mapping_region(mapping, &region);
	rule = arena_rule(&files->arena, &region, pc);
	return rule.kind == RULE_STOP && rule.offset == STOP_BUSY;
}

bool mapping_is_jit(const struct mapping *mapping)
{
	return !mapping->source || (mapping->file && mapping->file->is_jit);
}

uint64_t mapping_region(const struct mapping *mapping, struct page_region *ret)
{
	const struct file *file = mapping->file;

	*ret = (struct page_region){ .bias = mapping->bias, .kind = REGION_STOP };
	if (mapping_is_jit(mapping)) {
		ret->kind = REGION_JIT;
		return NEVER;
	}
	if (!file) {
		ret->detail = STOP_FILE_GONE;
		return mapping->retry_at;
	}
	if (file->table.pages.count) {
		ret->kind = REGION_TABLE;
		ret->root = file->table.root;
		ret->detail = file->table.serial;
		return file->is_partial ? 0 : NEVER;
	}
	ret->detail = file->failure;
	return file->failure ? file->backoff.retry_at : 0;
}

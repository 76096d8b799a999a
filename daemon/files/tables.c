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

struct table_job {
	struct job job;
	struct files *files;
	struct file *file;
	size_t max_rows;
	int result;
	uint64_t duration;
	struct file_facts facts;
	struct unwind_table table;
};

static void failure_set(struct file *file, enum stop failure, uint64_t pause)
{
	file->failure = failure;
	file->retry_at = pause == NEVER ? NEVER : clock_now() + pause;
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

static void table_store(struct files *files, struct file *file, const struct unwind_table *table)
{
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
}

static void table_run(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	uint64_t start = clock_now();

	job->result = reader_read_table(&job->files->helper,
					&(struct open_file){ job->file->fd, job->file->id },
					job->max_rows, &job->facts, &job->table);
	job->duration = clock_now() - start;
}

/* Runtimes map their generated code from these, to have it writable at another address. */
static bool is_memory_file(const struct file *file)
{
	return text_after(file->path, "/memfd:") || text_after(file->path, "/dev/shm/");
}

static void table_finish(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	struct files *files = job->files;
	struct file *file = job->file;
	int err = job->result ?: job->facts.format ? 0 : -ENOEXEC;

	file->loading = false;
	file->last_used = clock_now();
	if (job->facts.format)
		file->facts = job->facts;
	if (file->was_evicted)
		files->reload_credit -= (int64_t)job->duration;
	files_note_result(files, file->id.device, job->result);
	file->is_jit =
		!file->facts.format && is_memory_file(file) && (err == -ENOEXEC || err == -ESTALE);

	if (file->is_jit || err == -ENOEXEC || err == -EBADMSG)
		failure_set(file, STOP_FILE_BAD, NEVER);
	else if (err == -EFBIG)
		failure_set(file, STOP_MEMORY, NEVER);
	else if (err)
		failure_set(file, STOP_FILE_GONE, ACCESS_RETRY);
	else if (file->facts.format == FORMAT_FOREIGN_ELF)
		failure_set(file, STOP_COMPAT, NEVER);
	else
		table_store(files, file, &job->table);
	if (err && !file->is_jit)
		files_report(files, file, err);

	unwind_table_deinit(&job->table);
	file_release(file);
	free(job);
}

static void table_submit(struct files *files, struct file *file)
{
	struct table_job *job = NEW(struct table_job);

	*job = (struct table_job){ .job = { NULL, table_run, table_finish },
				   .files = files,
				   .file = file_hold(file),
				   .max_rows = arena_max_rows(&files->arena) };
	file->loading = true;
	file->failure = STOP_NONE;
	files->counters->table_loads++;
	worker_submit(files->reading, &job->job);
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
	if (file->table.pages.count || (file->failure && route->time < file->retry_at))
		return true;
	if (file->loading)
		return false;

	if (file->was_evicted && files->reload_credit < 0)
		failure_set(file, STOP_MEMORY, MEMORY_RETRY);
	else if (files_device_is_slow(files, file->id.device) ||
		 !mapping_reopen(files, mapping, route))
		failure_set(file, STOP_FILE_GONE, MEMORY_RETRY);
	else if (file->fd >= 0)
		table_submit(files, file);
	return file->failure && route->time < file->retry_at;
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
		return NEVER;
	}
	ret->detail = file->failure;
	return file->failure ? file->retry_at : 0;
}

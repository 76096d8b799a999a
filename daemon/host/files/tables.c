#include "daemon/host/files/tables.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "symbolize/sandbox/reader.h"

/* A table sampled this recently is not evicted for another: the two would only take turns. */
#define EVICTION_GRACE SECOND

#define MEMORY_RETRY (2 * SECOND)
#define ACCESS_RETRY (30 * SECOND)

#define READER_THREADS 2

/* A twentieth of the time may go into reading evicted tables again, and 5 s at once. */
#define RELOAD_SHARE 20
#define MAX_RELOAD_DEBT (5 * SECOND * RELOAD_SHARE)

/* Samples wait for a retry that is due within this time. */
#define RETRY_TIMEOUT SECOND

/* It runs twice if the reader first gives a partial table. */
struct table_job {
	struct job job;
	struct tables *tables;
	struct file *file;
	size_t max_rows;
	bool is_reload;
	int result;
	struct child reader;
	struct file_facts facts;
	struct unwind_table table;
	struct unwind_table partial;
	const struct unwind_table *to_store; /* one of those two, or NULL */
};

static void failure_set(struct file *file, enum stop failure, uint64_t pause)
{
	file->table.failure = failure;
	file->table.backoff.retry_at = pause == NEVER ? NEVER : clock_now() + pause;
}

static bool has_failed_at(const struct file *file, uint64_t time)
{
	return file->table.failure && !backoff_allows(&file->table.backoff, time);
}

/* Evicts tables that free at least @pages, or none if those that may go would not be enough. */
static bool evict(struct tables *tables, size_t pages)
{
	_cleanup_(vector_freep) struct file_vector all = {};
	uint64_t now = clock_now();
	size_t count = 0, freed = 0;

	files_by_age(tables->files, &all);
	while (freed < pages && count < all.count &&
	       now - all.items[count]->last_used > EVICTION_GRACE)
		freed += all.items[count++]->table.tree.pages.count;
	if (freed < pages)
		return false;
	all.count = count;
	vector_foreach(file, &all) {
		if (!(*file)->table.tree.pages.count)
			continue;
		tables->counters->table_evictions++;
		(*file)->table.state = TABLE_EVICTED;
		vector_push(&tables->victims, *file);
	}
	return true;
}

/* Returns false if it has evicted other tables, whose pages it needs. */
static bool table_store(struct tables *tables, struct file *file, const struct unwind_table *table)
{
	/* A partial table has never been published, so it can go at once. */
	arena_release(&tables->arena, &file->table.tree);
	if (arena_store_table(&tables->arena, table, &file->table.tree) == 0) {
		file->table.state = table->is_partial ? TABLE_PARTIAL : TABLE_WHOLE;
		file->table.failure = STOP_NONE;
		return true;
	}
	/* If it is rules that are lacking, any table may free some. */
	if (evict(tables, MAX(arena_pages_lacking(&tables->arena, table), 1)))
		return false;
	file->table.state = TABLE_EVICTED;
	failure_set(file, STOP_MEMORY, MEMORY_RETRY);
	return true;
}

static void table_run(struct job *base)
{
	struct table_job *job = (struct table_job *)base;

	if (job->partial.is_partial)
		job->result = reader_complete_table(&job->reader, job->max_rows, &job->facts,
						    &job->table);
	else
		job->result = reader_read_table(
			job->tables->helper,
			&(struct open_file){ job->file->descriptor.fd, job->file->id },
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
	job->to_store = &job->partial;
}

static void whole_take(struct table_job *job)
{
	struct file *file = job->file;

	file->table.backoff = (struct backoff){};
	job->to_store = &job->table;
	if (file->has_functions)
		return;
	file->functions = job->table.functions;
	file->has_functions = true;
	job->table.functions = (struct function_ranges){};
}

static void retry_plan(struct tables *tables, struct file *file, int err)
{
	failures_back_off(tables->failures, &file->table.backoff, err);
	if (err == -ETIMEDOUT)
		failure_set(file, STOP_FILE_GONE, MEMORY_RETRY);
	else if (!backoff_allows(&file->table.backoff, clock_now() + RETRY_TIMEOUT))
		file->table.failure = STOP_BUSY;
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
		job->to_store = &job->partial;
	} else if (file->is_jit || err == -ENOEXEC || err == -EBADMSG || err == -ENOMEM) {
		failure_set(file, STOP_FILE_BAD, NEVER);
	} else if (err == -EFBIG) {
		failure_set(file, STOP_MEMORY, NEVER);
	} else if (reader_error_is_transient(err)) {
		retry_plan(job->tables, file, err);
	} else {
		failure_set(file, STOP_FILE_GONE, ACCESS_RETRY);
	}
	if (!file->is_jit)
		failures_report(job->tables->failures, file, err);
}

static void job_destroy(struct table_job *job)
{
	child_stop(&job->reader);
	job->file->table.is_loading = false;
	unwind_table_deinit(&job->table);
	unwind_table_deinit(&job->partial);
	file_release(job->file);
	free(job);
}

static void result_take(struct table_job *job, int err)
{
	struct tables *tables = job->tables;
	struct file *file = job->file;

	child_stop(&job->reader);
	if (job->is_reload)
		tables->reloads_paid_at = MAX(tables->reloads_paid_at, clock_now()) +
					  job->reader.cpu_time * RELOAD_SHARE;
	failures_note_device(tables->failures, file->id.device, job->result);
	file->is_jit =
		!file->facts.format && is_memory_file(file) && (err == -ENOEXEC || err == -ESTALE);
	if (err)
		failure_take(job, err);
	else if (file->facts.format == FORMAT_FOREIGN_ELF)
		failure_set(file, STOP_COMPAT, NEVER);
	else
		whole_take(job);
}

static void decoding_add(struct tables *tables, struct table_job *job)
{
	vector_push(&tables->decoding, job);
	if (tables->decoding.count == 1)
		worker_submit(tables->readers, &job->job);
}

/* There are no readers while the last jobs are finished. */
static void decoding_advance(struct tables *tables)
{
	vector_remove(&tables->decoding, 0, 1);
	if (tables->decoding.count && tables->readers)
		return worker_submit(tables->readers, &tables->decoding.items[0]->job);
	vector_foreach(job, &tables->decoding)
		job_destroy(*job);
	vector_free(&tables->decoding);
}

static void table_finish(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	struct file *file = job->file;
	int err = job->result ?: job->facts.format ? 0 : -ENOEXEC;

	file->last_used = clock_now();
	file->table.loads_ended++;
	if (job->facts.format)
		file->facts = job->facts;
	job->to_store = NULL;
	if (job->partial.is_partial)
		decoding_advance(job->tables);
	if (!err && job->table.is_partial)
		partial_take(job);
	else
		result_take(job, err);
	if (job->to_store && job->tables->readers)
		vector_push(&job->tables->to_store, job);
	else
		job_destroy(job);
}

int tables_start(struct tables *tables, int notify_fd)
{
	return worker_create("lsprofd-read", READER_THREADS, notify_fd, &tables->readers);
}

void tables_cancel_jobs(struct tables *tables)
{
	worker_destroy(TAKE_PTR(tables->readers));
}

void tables_deinit(struct tables *tables)
{
	vector_free(&tables->to_store);
	vector_free(&tables->victims);
	arena_deinit(&tables->arena);
}

bool tables_finish_jobs(struct tables *tables)
{
	vector_foreach(file, &tables->victims)
		arena_release(&tables->arena, &(*file)->table.tree);
	tables->victims.count = 0;
	worker_finish(tables->readers);
	while (tables->to_store.count) {
		struct table_job *job = tables->to_store.items[0];

		if (!table_store(tables, job->file, job->to_store))
			return false;
		vector_remove(&tables->to_store, 0, 1);
		if (job->to_store->is_partial)
			decoding_add(tables, job);
		else
			job_destroy(job);
	}
	return true;
}

static void table_submit(struct tables *tables, struct file *file)
{
	struct table_job *job = NEW(struct table_job);

	*job = (struct table_job){ .job = { .run = table_run, .finish = table_finish },
				   .tables = tables,
				   .file = file_hold(file),
				   .is_reload = file->table.state == TABLE_EVICTED,
				   .max_rows = arena_max_rows(&tables->arena) };
	file->table.is_loading = true;
	file->table.failure = STOP_NONE;
	tables->counters->table_loads++;
	worker_submit(tables->readers, &job->job);
}

static void table_load(struct tables *tables, struct mapping *mapping,
		       const struct mapping_route *route)
{
	struct file *file = mapping->file;

	if (file->table.state == TABLE_EVICTED &&
	    tables->reloads_paid_at > clock_now() + MAX_RELOAD_DEBT)
		failure_set(file, STOP_MEMORY, MEMORY_RETRY);
	else if (failures_device_is_slow(tables->failures, file->id.device) ||
		 !mapping_reopen(tables->mappings, mapping, route))
		failure_set(file, STOP_FILE_GONE, MEMORY_RETRY);
	else if (file_is_open(file))
		table_submit(tables, file);
}

bool mapping_prepare(struct tables *tables, struct mapping *mapping,
		     const struct mapping_route *route)
{
	struct file *file;

	if (!mapping_bind(tables->mappings, mapping, route))
		return false;
	file = mapping->file;
	if (!file)
		return true;
	file->last_used = MAX(file->last_used, route->time);
	mount_users_note(&tables->files->mount_users, file, route->pid);
	if (file->table.state == TABLE_WHOLE || has_failed_at(file, route->time))
		return true;
	if (!file->table.is_loading && backoff_allows(&file->table.backoff, clock_now()))
		table_load(tables, mapping, route);
	return file->table.tree.pages.count || has_failed_at(file, route->time);
}

bool mapping_awaits_rule(const struct tables *tables, const struct mapping *mapping, uint64_t pc,
			 uint64_t time)
{
	const struct file *file = mapping->file;
	struct page_region region;
	struct unwind_rule rule;

	if (!file || file->table.state != TABLE_PARTIAL || has_failed_at(file, time))
		return false;
	mapping_region(mapping, &region);
	rule = arena_rule(&tables->arena, &region, pc);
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
	if (file->table.tree.pages.count) {
		ret->kind = REGION_TABLE;
		ret->root = file->table.tree.root;
		ret->detail = file->table.tree.serial;
		return file->table.state == TABLE_PARTIAL ? 0 : NEVER;
	}
	ret->detail = file->table.failure;
	return file->table.failure ? file->table.backoff.retry_at : 0;
}

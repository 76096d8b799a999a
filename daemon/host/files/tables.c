#include "daemon/host/files/tables.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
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

/* The pause between two parts of a table grows fourfold, within these bounds. */
#define FIRST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE SECOND

#define MAX_WANTED 32768UL
#define RECENT_GUESS_BITS 12
#define MAX_OUTDATED_PAGES 256UL

/* Reads a file's first table or, with offsets, a further part. */
struct table_job {
	struct job job;
	struct tables *tables;
	struct file *file;
	struct table_request request;
	struct u64_vector offsets;
	bool is_reload;
	int result;
	struct file_facts facts;
	struct unwind_table table;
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
	if (arena_store_table(&tables->arena, table, &file->table.tree) == 0) {
		file->table.state = unwind_table_is_partial(table) ? TABLE_PARTIAL : TABLE_WHOLE;
		return true;
	}
	/* If it is rules that are lacking, any table may free some. */
	if (evict(tables, MAX(arena_pages_lacking(&tables->arena, table), 1)))
		return false;
	file->table.state = TABLE_EVICTED;
	failure_set(file, STOP_MEMORY, MEMORY_RETRY);
	return true;
}

/* The same. Without room for the part, the table keeps what it has. */
static bool part_store(struct tables *tables, struct file *file, const struct unwind_table *part)
{
	int err = file->table.state == TABLE_PARTIAL ?
			  arena_extend_table(&tables->arena, part, &file->table.tree) :
			  0;

	if (!err)
		return true;
	if (err == -ENOSPC && evict(tables, MAX(arena_pages_lacking(&tables->arena, part), 1)))
		return false;
	failure_set(file, STOP_MEMORY, err == -ENOSPC ? MEMORY_RETRY : ACCESS_RETRY);
	return true;
}

static void table_run(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	struct helper *helper = job->tables->helper;

	if (job->offsets.count)
		job->result = reader_read_part(helper, &job->request, &job->facts.build_id,
					       &job->offsets, &job->table);
	else
		job->result = reader_read_table(helper, &job->request, &job->facts, &job->table);
}

static void functions_take(struct table_job *job)
{
	struct file *file = job->file;

	if (file->has_functions || unwind_table_is_partial(&job->table))
		return;
	file->functions = job->table.functions;
	file->has_functions = true;
	job->tables->files->names_memory +=
		file->functions.count * vector_item_size(&file->functions);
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
	/* One part says nothing of the next. */
	uint64_t pause = job->offsets.count ? ACCESS_RETRY : NEVER;

	/* Naming is not to try the same. */
	file->has_functions |=
		!job->offsets.count && (err == -ENOMEM || err == -EBADMSG || err == -EFBIG);
	if (file->is_jit || err == -ENOEXEC || err == -EBADMSG || err == -ENOMEM) {
		failure_set(file, STOP_FILE_BAD, pause);
	} else if (err == -EFBIG) {
		failure_set(file, STOP_MEMORY, pause);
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
	job->file->table.is_loading = false;
	job->file->table.loads_ended++;
	unwind_table_deinit(&job->table);
	vector_free(&job->offsets);
	file_release(job->file);
	free(job);
}

/* Returns whether the job has a table to store. */
static bool result_take(struct table_job *job)
{
	struct file *file = job->file;
	int err = job->result ?: job->facts.format ? 0 : -ENOEXEC;

	if (job->facts.format)
		file->facts = job->facts;
	file->is_jit = !file->facts.format &&
		       (path_is_memory_file(file->path) || job->facts.is_assembly) &&
		       (err == -ENOEXEC || err == -ESTALE);
	if (err) {
		failure_take(job, err);
		return false;
	}
	if (file->facts.format == FORMAT_FOREIGN_ELF) {
		failure_set(file, STOP_COMPAT, NEVER);
		return false;
	}
	file->table.backoff = (struct backoff){};
	if (!job->offsets.count)
		functions_take(job);
	return true;
}

static void table_finish(struct job *base)
{
	struct table_job *job = (struct table_job *)base;
	struct tables *tables = job->tables;

	job->file->last_used = clock_now();
	tables->counters->tables_from_disk += job->request.was_stored;
	if (job->is_reload)
		tables->reloads_paid_at = MAX(tables->reloads_paid_at, clock_now()) +
					  job->request.cpu_time * RELOAD_SHARE;
	failures_note_device(tables->failures, job->file->id.device, job->result);
	/* There are no readers while the last jobs are finished. */
	if (result_take(job) && tables->readers)
		vector_push(&tables->to_store, job);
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
	vector_free(&tables->wanting);
	vector_free(&tables->recent_guesses);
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

		if (!(job->offsets.count ? part_store : table_store)(tables, job->file,
								     &job->table))
			return false;
		vector_remove(&tables->to_store, 0, 1);
		job_destroy(job);
	}
	return true;
}

/* The job takes the file's wanted offsets. */
static void table_submit(struct tables *tables, struct file *file)
{
	struct table_job *job = NEW(struct table_job);

	*job = (struct table_job){ .job = { .run = table_run, .finish = table_finish },
				   .tables = tables,
				   .file = file_hold(file),
				   .request = { .file = backups_content(&tables->mappings->backups,
									file),
						.id = file->id,
						.cache = tables->cache,
						.pool = files_reader_pool(tables->files, file),
						.max_rows = arena_max_rows(&tables->arena) },
				   .is_reload = file->table.state == TABLE_EVICTED };
	if (file->table.state == TABLE_PARTIAL) {
		job->offsets = file->table.wanted;
		job->facts = file->facts;
		file->table.wanted = (struct u64_vector){};
		tables->counters->table_parts++;
	} else {
		tables->counters->table_loads++;
	}
	file->table.is_loading = true;
	file->table.failure = STOP_NONE;
	worker_submit(tables->readers, &job->job);
}

static bool file_open_for_reader(struct tables *tables, struct mapping *mapping,
				 const struct mapping_route *route)
{
	if (failures_device_is_slow(tables->failures, mapping->file->id.device) ||
	    !mapping_reopen(tables->mappings, mapping, route))
		failure_set(mapping->file, STOP_FILE_GONE, MEMORY_RETRY);
	return file_is_open(mapping->file) && !has_failed_at(mapping->file, clock_now());
}

static void table_load(struct tables *tables, struct mapping *mapping,
		       const struct mapping_route *route)
{
	struct file *file = mapping->file;

	if (file->table.state == TABLE_EVICTED &&
	    tables->reloads_paid_at > clock_now() + MAX_RELOAD_DEBT)
		failure_set(file, STOP_MEMORY, MEMORY_RETRY);
	else if (file_open_for_reader(tables, mapping, route))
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
	if (file->table.tree.pages.count || has_failed_at(file, route->time))
		return true;
	if (!file->table.is_loading && backoff_allows(&file->table.backoff, clock_now()))
		table_load(tables, mapping, route);
	return has_failed_at(file, route->time);
}

static bool lacks_rule(const struct tables *tables, const struct mapping *mapping, uint64_t pc)
{
	struct page_region region;
	struct unwind_rule rule;

	if (!mapping->file || mapping->file->table.state != TABLE_PARTIAL)
		return false;
	mapping_region(mapping, &region);
	rule = arena_rule(&tables->arena, &region, pc);
	return rule_is_unread(&rule);
}

/* A sample whose offset finds no room asks again when the part has come. */
static void offset_want(struct tables *tables, struct file *file, uint64_t offset)
{
	struct u64_vector *wanted = &file->table.wanted;

	if (!wanted->count) {
		vector_push(&tables->wanting, file_hold(file));
		file->table.wanted_serial = file->table.tree.serial;
	}
	if (wanted->count < (offset & OFFSET_IS_GUESS ? MAX_WANTED / 4 * 3 : MAX_WANTED))
		vector_push(wanted, offset);
}

bool mapping_prepare_rule(struct tables *tables, struct mapping *mapping,
			  const struct mapping_route *route, uint64_t pc)
{
	struct file *file = mapping->file;

	if (!lacks_rule(tables, mapping, pc) || has_failed_at(file, route->time))
		return true;
	if (backoff_allows(&file->table.backoff, clock_now()) &&
	    file_open_for_reader(tables, mapping, route))
		offset_want(tables, file, pc - mapping->bias);
	return has_failed_at(file, route->time);
}

/* Stacks share most of their words, and a search of the table for each would cost far more. */
static bool guess_is_new(struct tables *tables, const struct file *file, uint64_t offset)
{
	uint64_t tag = file->serial << 32 ^ offset;
	uint64_t *recent = u64_vector_at(&tables->recent_guesses,
					 tag * 0x9e3779b97f4a7c15 >> (64 - RECENT_GUESS_BITS));
	bool is_new = *recent != tag;

	*recent = tag;
	return is_new;
}

void mapping_guess_rule(struct tables *tables, const struct mapping *mapping, uint64_t pc)
{
	struct file *file = mapping->file;
	uint64_t offset = pc - mapping->bias;

	if (file->table.wanted.count && guess_is_new(tables, file, offset) &&
	    lacks_rule(tables, mapping, pc))
		offset_want(tables, file, offset | OFFSET_IS_GUESS);
}

/* Drops the offsets that have been answered since they were asked for. */
static void wanted_prune(const struct tables *tables, struct file *file)
{
	const struct page_region region = { .root = file->table.tree.root, .kind = REGION_TABLE };
	struct u64_vector *wanted = &file->table.wanted;
	size_t kept = 0;

	vector_foreach(offset, wanted) {
		struct unwind_rule rule =
			arena_rule(&tables->arena, &region, *offset & ~OFFSET_IS_GUESS);

		if (rule_is_unread(&rule))
			wanted->items[kept++] = *offset;
	}
	wanted->count = kept;
}

static void part_start(struct tables *tables, struct file *file, uint64_t now)
{
	struct file_table *table = &file->table;

	tables->recent_guesses.count = 0;
	u64_vector_sort_unique(&table->wanted);
	if (table->state != TABLE_PARTIAL || !backoff_allows(&table->backoff, clock_now()))
		table->wanted.count = 0;
	else if (table->wanted_serial != table->tree.serial)
		wanted_prune(tables, file);
	if (table->wanted.count && !(table->wanted.items[0] & OFFSET_IS_GUESS)) {
		table->pause = MIN(MAX(4 * table->pause, FIRST_PAUSE), LONGEST_PAUSE);
		table->part_at = now + table->pause;
		table_submit(tables, file);
	} else {
		vector_free(&table->wanted);
		table->loads_ended++;
	}
	file_release(file);
}

uint64_t tables_read_parts(struct tables *tables, uint64_t now, bool is_urgent)
{
	uint64_t next = NEVER;
	size_t kept = 0;

	vector_foreach(file, &tables->wanting) {
		const struct file_table *table = &(*file)->table;

		if (!table->is_loading && (is_urgent || table->part_at <= now)) {
			part_start(tables, *file, now);
			continue;
		}
		if (!table->is_loading)
			next = MIN(next, table->part_at);
		tables->wanting.items[kept++] = *file;
	}
	tables->wanting.count = kept;
	return next;
}

bool tables_have_outdated(const struct tables *tables)
{
	return tables->arena.outdated_pages >
	       MIN(MAX_OUTDATED_PAGES, tables->arena.free_pages.limit / 32UL);
}

void tables_release_outdated(struct tables *tables)
{
	struct file *file;

	hashmap_foreach(file, &tables->files->by_id)
		arena_release_outdated(&tables->arena, &file->table.tree);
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
		return NEVER;
	}
	ret->detail = file->table.failure;
	return file->table.failure ? file->table.backoff.retry_at : 0;
}

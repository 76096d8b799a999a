#include "daemon/host/files/backups.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* A file that was written this recently is being worked on. */
#define YOUNG_AGE HOUR

/* The largest older file that is copied. */
#define MAX_OLD_SIZE (2 * MIB)

/* Each backup counts as at least this, which bounds their number. */
#define LEAST_COST (256 * KIB)

/* The first bounds how often a file is copied. By the second, its hot code has names. */
#define SHORTEST_LIFE (5 * SECOND)
#define LONGEST_LIFE MINUTE

/* A file that has had no sample for this long may have been overwritten. */
#define IDLE_AGE (2 * SECOND)

struct backup {
	struct job job;
	struct backups *backups;
	struct file *file;
	uint64_t made_at; /* or 0 while the job has @copy */
	struct open_file original;
	struct open_file copy;
};

static uint64_t cost_of(const struct file *file)
{
	return MAX(file->id.size, LEAST_COST);
}

static struct backup *backup_find(const struct backups *backups, const struct file *file)
{
	vector_foreach(backup, &backups->all)
		if ((*backup)->file == file)
			return *backup;
	return NULL;
}

/*
 * Package managers replace a file by renaming another. An older file is not worth fetching whole
 * from a server.
 */
static bool is_worth_copying(const struct backups *backups, const struct file *file, bool is_local)
{
	uint64_t cost = cost_of(file), limit = backups->memory_limit;

	if (text_after(file->path, "/memfd:"))
		return false;
	if (clock_read(CLOCK_REALTIME) - file->id.modified < YOUNG_AGE)
		return cost <= limit / 2 && backups->memory + cost <= limit;
	return is_local && !text_after(file->path, "/usr/") && !text_after(file->path, "/lib") &&
	       cost <= MAX_OLD_SIZE && backups->memory + cost <= limit / 4;
}

/*
 * No process survives the overwriting of its code. So a change of the file before its last sample
 * has kept the content, as a rename does; a later one may not have.
 */
static struct open_file original_of(const struct file *file)
{
	struct open_file original = { .fd = file->descriptor.fd, .id = file->id };
	uint64_t idle = clock_now() - file->last_sampled + FILE_TIME_STEP;

	original.id.trusted_until = clock_read(CLOCK_REALTIME) - idle;
	return original;
}

static void copy_run(struct job *job)
{
	struct backup *backup = (struct backup *)job;

	backup->copy.fd = opener_copy(&backup->backups->descriptors->inspector->search.opener,
				      &backup->original, &backup->copy.id);
}

static void copy_finish(struct job *job)
{
	struct backup *backup = (struct backup *)job;

	backup->made_at = clock_now();
	backup->backups->descriptors->count -= backup->copy.fd < 0;
	file_release(backup->file);
}

void backups_consider(struct backups *backups, struct file *file, bool is_local)
{
	struct descriptors *descriptors = backups->descriptors;
	struct backup *backup;

	if (!file_is_open(file) || !is_worth_copying(backups, file, is_local) ||
	    descriptors->count >= descriptors->limit / 2 ||
	    !descriptors->inspector->search.worker || backup_find(backups, file))
		return;
	backup = NEW(struct backup);
	*backup = (struct backup){ .job = { .run = copy_run, .finish = copy_finish },
				   .backups = backups,
				   .file = file_ref(file),
				   .original = original_of(file) };
	file_hold(file);
	vector_push(&backups->all, backup);
	backups->memory += cost_of(file);
	descriptors->count++;
	worker_submit(descriptors->inspector->search.worker, &backup->job);
}

struct open_file backups_content(const struct backups *backups, const struct file *file)
{
	const struct backup *backup = backup_find(backups, file);

	if (backup && backup->made_at && backup->copy.fd >= 0)
		return backup->copy;
	return original_of(file);
}

static void backup_destroy(struct backups *backups, struct backup *backup)
{
	reader_pool_drop(&backups->descriptors->inspector->warm_readers, &backup->copy.id);
	descriptors_close(backups->descriptors, &backup->copy.fd);
	backups->memory -= cost_of(backup->file);
	file_unref(backup->file);
	free(backup);
}

static bool has_served(const struct backup *backup, uint64_t now)
{
	const struct file *file = backup->file;

	if (!backup->made_at || now < backup->made_at + SHORTEST_LIFE)
		return false;
	if (!file_is_open(file))
		return true;
	return now > backup->made_at + LONGEST_LIFE && now < file->last_used + IDLE_AGE &&
	       !file->names.jobs && !file->table.is_loading;
}

void backups_periodic(struct backups *backups, uint64_t now)
{
	size_t kept = 0;

	vector_foreach(backup, &backups->all) {
		if (has_served(*backup, now))
			backup_destroy(backups, *backup);
		else
			backups->all.items[kept++] = *backup;
	}
	backups->all.count = kept;
}

void backups_deinit(struct backups *backups)
{
	vector_foreach(backup, &backups->all)
		backup_destroy(backups, *backup);
	vector_free(&backups->all);
}

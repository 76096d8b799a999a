#include "daemon/host/files/mapping.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#define FIRST_RETRY (10 * MILLISECOND)
#define REOPEN_RETRY SECOND

/* So many failures make the pause before the next try about 20 s. */
#define MAX_FAILURES 12

/* A file that has been mapped for longer than this is in no hurry to go. */
#define FRESH_MAPPING SECOND

/* File times come from a clock that ticks this coarsely. */
#define FILE_TIME_STEP (10 * MILLISECOND)

struct open_job {
	struct job job;
	struct files *files;
	struct mapping *mapping;
	uint64_t started;
	int result;
	struct opened opened;
	struct open_request request;
};

static struct source *source_get(struct files *files, const struct map_entry *entry)
{
	size_t length = map_path_length(entry->path);
	struct source_key key = { entry->device, entry->inode, hash_bytes(entry->path, length) };
	struct source *source;

	files->sources.key_size = sizeof(key);
	source = hashmap_get(&files->sources, &key);
	if (!source) {
		source = xcalloc(1, sizeof(*source) + length + 1);
		source->key = key;
		memcpy(source->path, entry->path, length);
		hashmap_put(&files->sources, source);
		files->mapping_memory += sizeof(*source) + length;
	}
	source->references++;
	return source;
}

static bool source_drop(void *object, void *context)
{
	struct source *source = object;
	struct files *files = context;

	if (source->references)
		return false;
	files->mapping_memory -= sizeof(*source) + strlen(source->path);
	file_unref(source->file);
	free(source);
	return true;
}

void sources_sweep(struct files *files)
{
	hashmap_sweep(&files->sources, source_drop, files);
	if (!files->sources.count)
		hashmap_deinit(&files->sources);
}

struct mapping *mapping_create(struct files *files, const struct map_entry *entry, uint64_t time)
{
	struct mapping *mapping = NEW(struct mapping);

	*mapping = (struct mapping){ .references = 1,
				     .bias = entry->start - entry->offset,
				     .time = time };
	files->mapping_memory += sizeof(*mapping);
	if (text_equal(entry->path, "[vdso]")) {
		mapping->source = source_get(files, entry);
		mapping->bias = entry->start;
		mapping->retry_at = NEVER;
		/* A 32-bit process has a vDSO of its own kind. */
		if (files->vdso && entry->start > UINT32_MAX)
			mapping->file = file_ref(files->vdso);
	} else if (!map_entry_is_anonymous(entry)) {
		mapping->source = source_get(files, entry);
	}
	return mapping;
}

void mapping_unref(struct files *files, struct mapping *mapping)
{
	if (--mapping->references)
		return;
	if (mapping->source)
		mapping->source->references--;
	file_unref(mapping->file);
	files->mapping_memory -= sizeof(*mapping);
	free(mapping);
}

static void open_run(struct job *base)
{
	struct open_job *job = (struct open_job *)base;

	job->started = clock_now();
	job->result = opener_open(&job->files->opener, &job->request, &job->opened);
}

static void source_learn(const struct open_job *job)
{
	struct mapping *mapping = job->mapping;
	struct source *source = mapping->source;
	uint64_t age = clock_read(CLOCK_REALTIME) - job->opened.id.changed, now = clock_now();

	source->is_ambiguous = job->opened.id.device != source->key.device;
	source->is_local = job->opened.is_local && job->opened.id.inode == source->key.inode;
	file_unref(source->file);
	source->file = file_ref(mapping->file);
	/* A change in the future comes from a wrong clock. One before the boot precedes everything.
	 */
	source->valid_from = age < now ? MIN(now - age + FILE_TIME_STEP, mapping->time) : 0;
	source->valid_until = job->started;
}

static void failure_note(struct mapping *mapping, int err)
{
	mapping->failures =
		err == -ETIMEDOUT ? MAX_FAILURES : MIN(mapping->failures + 1, MAX_FAILURES);
	mapping->retry_at = clock_now() + (FIRST_RETRY << (mapping->failures - 1));
}

static void bind_finish(struct open_job *job)
{
	struct mapping *mapping = job->mapping;

	mapping->opening = mapping->source->opening = false;
	if (job->result < 0) {
		failure_note(mapping, job->result);
		job->files->last_new_file_at = clock_now();
		return;
	}
	if (job->started < mapping->time + FRESH_MAPPING &&
	    !hashmap_get(&job->files->by_id, &job->opened.id))
		job->files->last_new_file_at = clock_now();
	mapping->file = files_add(job->files, &job->opened.id, mapping->source->path);
	files_adopt_fd(job->files, mapping->file, job->result, job->opened.pins_mount);
	source_learn(job);
}

static void reopen_finish(struct open_job *job)
{
	struct file *file = job->mapping->file;

	file->opening = false;
	if (job->result >= 0 && file_id_same_content(&file->id, &job->opened.id)) {
		files_adopt_fd(job->files, file, job->result, job->opened.pins_mount);
		return;
	}
	closep(&job->result);
	file->reopen_at = clock_now() + REOPEN_RETRY;
}

static void open_finish(struct job *base)
{
	struct open_job *job = (struct open_job *)base;

	job->files->open_count--;
	files_note_result(job->files, job->request.device, MIN(job->result, 0));
	if (job->mapping->opening)
		bind_finish(job);
	else
		reopen_finish(job);
	mapping_unref(job->files, job->mapping);
	free(job);
}

void mapping_request(const struct mapping *mapping, const struct mapping_route *route,
		     struct open_request *ret)
{
	const struct source *source = mapping->source;

	*ret = (struct open_request){
		.root = route->root,
		.start = route->start,
		.end = route->end,
		.device = source->key.device,
		.inode = source->key.inode,
		.mapped_at = clock_read(CLOCK_REALTIME) - (clock_now() - mapping->time),
	};
	snprintf(ret->path, sizeof(ret->path), "%s", source->path);
}

static void open_submit(struct files *files, struct mapping *mapping,
			const struct mapping_route *route)
{
	struct open_job *job = NEW(struct open_job);

	job->job = (struct job){ NULL, open_run, open_finish };
	job->files = files;
	job->mapping = mapping_ref(mapping);
	mapping_request(mapping, route, &job->request);
	files->open_count++;
	files->counters->file_opens++;
	worker_submit(files->opening, &job->job);
}

/* An open file keeps its inode number. So if it is unchanged, it needs no other look. */
static void source_renew(struct source *source)
{
	uint64_t now = clock_now();
	struct file_id id;

	if (source->is_local && source->file->fd >= 0 &&
	    file_id_read(source->file->fd, &id, NULL) == 0 &&
	    memcmp(&id, &source->file->id, sizeof(id)) == 0)
		source->valid_until = now;
}

static bool source_holds_at(struct source *source, uint64_t time)
{
	if (!source->file || source->is_ambiguous || time < source->valid_from)
		return false;
	if (time > source->valid_until)
		source_renew(source);
	return time <= source->valid_until;
}

bool mapping_bind(struct files *files, struct mapping *mapping, const struct mapping_route *route)
{
	struct source *source = mapping->source;

	if (!source || mapping->file)
		return true;
	if (mapping->opening)
		return false;
	if (source_holds_at(source, mapping->time)) {
		mapping->file = file_ref(source->file);
		return true;
	}
	if (route->time < mapping->retry_at)
		return true;
	if (files_device_is_slow(files, source->key.device)) {
		failure_note(mapping, -EBUSY);
		return true;
	}
	/* One look at a file serves all the mappings that were made before it. */
	if ((source->opening && !source->is_ambiguous) || !files_can_open(files))
		return false;
	mapping->opening = source->opening = true;
	open_submit(files, mapping, route);
	return false;
}

bool mapping_reopen(struct files *files, struct mapping *mapping, const struct mapping_route *route)
{
	struct file *file = mapping->file;

	if (file->fd >= 0 || file->opening)
		return true;
	if (route->time < file->reopen_at ||
	    files_device_is_slow(files, mapping->source->key.device))
		return false;
	if (files_can_open(files)) {
		file->opening = true;
		open_submit(files, mapping, route);
	}
	return true;
}

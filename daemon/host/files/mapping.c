#include "daemon/host/files/mapping.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/text.h"

#define FIRST_RETRY (10 * MILLISECOND)
#define REOPEN_RETRY SECOND
#define LONGEST_CHECK_PAUSE (20 * SECOND)

/* After this many failures, the backoff is about 20 s. */
#define MAX_FAILURES 12

/* A file that has been mapped for longer than this is unlikely to be deleted soon. */
#define FRESH_MAPPING SECOND

struct open_job {
	struct job job;
	struct mappings *mappings;
	struct mapping *mapping;
	struct mapping_route route;
	uint64_t started;
	int result;
	struct opened opened;
	struct open_request request;
};

static struct source *source_get(struct mappings *mappings, const struct map_entry *entry)
{
	size_t length = map_path_length(entry->path);
	struct source_key key = { entry->device, entry->inode, hash_bytes(entry->path, length) };
	struct source *source;

	mappings->sources.key_size = sizeof(key);
	source = hashmap_get(&mappings->sources, &key);
	if (!source) {
		source = xcalloc(1, sizeof(*source) + length + 1);
		source->key = key;
		memcpy(source->path, entry->path, length);
		hashmap_put(&mappings->sources, source);
		mappings->memory += sizeof(*source) + length;
	}
	source->references++;
	return source;
}

static bool source_drop(void *object, void *context)
{
	struct source *source = object;
	struct mappings *mappings = context;

	if (source->references)
		return false;
	mappings->memory -= sizeof(*source) + strlen(source->path);
	file_unref(source->file);
	free(source);
	return true;
}

void sources_sweep(struct mappings *mappings)
{
	hashmap_sweep(&mappings->sources, source_drop, mappings);
	if (!mappings->sources.count)
		hashmap_deinit(&mappings->sources);
}

struct mapping *mapping_create(struct mappings *mappings, const struct map_entry *entry,
			       uint64_t time)
{
	struct mapping *mapping = NEW(struct mapping);

	*mapping = (struct mapping){ .references = 1,
				     .bias = entry->start - entry->offset,
				     .time = time };
	mappings->memory += sizeof(*mapping);
	if (text_equal(entry->path, "[vdso]")) {
		mapping->source = source_get(mappings, entry);
		mapping->bias = entry->start;
		mapping->retry_at = NEVER;
		/* A 32-bit process has a vDSO of its own kind. */
		if (mappings->files->vdso && entry->start > UINT32_MAX)
			mapping->file = file_ref(mappings->files->vdso);
	} else if (!map_entry_is_anonymous(entry)) {
		mapping->source = source_get(mappings, entry);
	} else {
		mapping->is_shared_memory = entry->inode != 0;
	}
	return mapping;
}

static void source_release(struct mapping *mapping)
{
	if (mapping->source)
		mapping->source->references--;
	mapping->source = NULL;
}

static void remap_free(struct mappings *mappings, struct mapping *mapping)
{
	if (!mapping->remap)
		return;
	if (mapping->remap->former)
		mapping_unref(mappings, mapping->remap->former);
	mappings->memory -= sizeof(struct remap_suspect);
	free(TAKE_PTR(mapping->remap));
}

void mapping_unref(struct mappings *mappings, struct mapping *mapping)
{
	if (--mapping->references)
		return;
	remap_free(mappings, mapping);
	source_release(mapping);
	file_unref(mapping->file);
	mappings->memory -= sizeof(*mapping);
	free(mapping);
}

static void open_run(struct job *base)
{
	struct open_job *job = (struct open_job *)base;

	job->started = clock_now();
	job->result =
		opener_open(&job->mappings->inspector->open.opener, &job->request, &job->opened);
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

/* Split DWARF is looked for when the file is named, and by then the thread may have ended. */
static void file_note_user(struct mappings *mappings, const struct mapping *mapping,
			   const struct mapping_route *route)
{
	struct file *file = mapping->file;

	file->last_sampled = MAX(file->last_sampled, route->time);
	file->debug.root =
		(struct root_route){ .tid = route->root.tid, .relatives = { route->pid } };
	memcpy(file->debug.root.relatives + 1, route->root.relatives,
	       (OPENER_RELATIVES - 1) * sizeof(uint32_t));
	backups_consider(&mappings->backups, file, mapping->source->is_local);
}

static void bind_finish(struct open_job *job)
{
	struct mapping *mapping = job->mapping;

	mapping->opening = mapping->source->opening = false;
	if (job->result == -EAGAIN && !mapping->failures) {
		mapping->failures++;
		mapping->retry_at = job->route.time + FILE_TIME_STEP;
		return;
	}
	if (job->result < 0) {
		failure_note(mapping, job->result);
		job->mappings->last_new_file_at = clock_now();
		return;
	}
	if (job->started < mapping->time + FRESH_MAPPING &&
	    !hashmap_get(&job->mappings->files->by_id, &job->opened.id))
		job->mappings->last_new_file_at = clock_now();
	mapping->file = files_add(job->mappings->files, &job->opened.id, mapping->source->path);
	files_adopt_fd(job->mappings->files, mapping->file, job->result, job->opened.pins_mount);
	source_learn(job);
	file_note_user(job->mappings, mapping, &job->route);
}

static void reopen_finish(struct open_job *job)
{
	struct file *file = job->mapping->file;

	file->descriptor.is_opening = false;
	if (job->result >= 0 && file_id_same_content(&file->id, &job->opened.id)) {
		files_adopt_fd(job->mappings->files, file, job->result, job->opened.pins_mount);
		return;
	}
	closep(&job->result);
	file->descriptor.retry_at = clock_now() + REOPEN_RETRY;
}

static void open_finish(struct job *base)
{
	struct open_job *job = (struct open_job *)base;

	job->mappings->files->descriptors.count--;
	failures_note_device(job->mappings->failures, job->request.device, MIN(job->result, 0));
	if (job->mapping->opening)
		bind_finish(job);
	else
		reopen_finish(job);
	mapping_unref(job->mappings, job->mapping);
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
		.mapped_at = clock_read(CLOCK_REALTIME) - (clock_now() - mapping->time),
	};
	if (!source)
		return;
	ret->device = source->key.device;
	ret->inode = source->key.inode;
	snprintf(ret->path, sizeof(ret->path), "%s", source->path);
}

bool path_is_memory_file(const char *path)
{
	return text_after(path, "/memfd:") || text_after(path, "/dev/shm/");
}

static void open_submit(struct mappings *mappings, struct mapping *mapping,
			const struct mapping_route *route)
{
	struct open_job *job = NEW(struct open_job);

	job->job = (struct job){ NULL, open_run, open_finish };
	job->mappings = mappings;
	job->mapping = mapping_ref(mapping);
	job->route = *route;
	mapping_request(mapping, route, &job->request);
	/* Runtimes write to their files in memory all the time. A reopened file is known by its id.
	 */
	if (!mapping->file && !path_is_memory_file(mapping->source->path))
		job->request.sampled_at = job->request.mapped_at + (route->time - mapping->time);
	mappings->files->descriptors.count++;
	mappings->counters->file_opens++;
	worker_submit(mappings->inspector->open.worker, &job->job);
}

/* An open file keeps its inode number. So if it is unchanged, it needs no other look. */
static void source_renew(struct source *source)
{
	uint64_t now = clock_now();
	struct file_id id;

	if (source->is_local && file_is_open(source->file) &&
	    file_id_read(source->file->descriptor.fd, &id, NULL) == 0 &&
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

void mapping_suspect_remap(struct mappings *mappings, struct mapping *mapping,
			   const struct map_entry *entry, struct mapping *former)
{
	if (mapping->remap || mapping->file || mapping->opening)
		return;
	mapping->remap = NEW(struct remap_suspect);
	*mapping->remap = (struct remap_suspect){ .start = entry->start,
						  .end = entry->end,
						  .former = former ? mapping_ref(former) : NULL,
						  .is_anonymous = !mapping->source };
	mapping->source = mapping->source ?: source_get(mappings, entry);
	mappings->memory += sizeof(struct remap_suspect);
}

/* The memory counts as generated code. Unless @err says that it is, it will be checked again. */
static void remap_doubt(struct mappings *mappings, struct mapping *mapping, int err)
{
	struct remap_suspect *remap = mapping->remap;

	if (remap->is_anonymous)
		source_release(mapping);
	if (err == -ENOEXEC)
		remap_free(mappings, mapping);
	else
		backoff_fail(&remap->backoff, clock_now(),
			     err == -ETIMEDOUT ? LONGEST_CHECK_PAUSE : FIRST_RETRY,
			     LONGEST_CHECK_PAUSE);
}

static void remap_confirm(struct mappings *mappings, const struct remap_check *check,
			  uint64_t generation)
{
	const struct file_place *place = &check->original.place;
	struct mapping *mapping = check->mapping;
	const struct mapping *former = mapping->remap->former;

	source_release(mapping);
	mapping->source = source_get(mappings, &(struct map_entry){ .device = place->device,
								    .inode = place->inode,
								    .path = check->original.path });
	mapping->bias = check->request.start - place->offset;
	mapping->file = files_add(mappings->files, &check->opened.id, mapping->source->path);
	files_adopt_fd(mappings->files, mapping->file, check->result, check->opened.pins_mount);
	mapping->file->debug.root = check->request.root;
	mapping->born = generation;
	/* If the kernel side has had no rules here but this file's, its walks stand. */
	if (former && former->file == mapping->file && former->bias == mapping->bias &&
	    !mapping->remap->backoff.failures) {
		mapping->born = former->born;
		mapping->replaces = former->replaces;
	}
	remap_free(mappings, mapping);
}

void mapping_take_check(struct mappings *mappings, struct remap_check *check, bool is_current,
			uint64_t generation)
{
	struct mapping *mapping = check->mapping;

	mapping->remap->is_checking = false;
	if (check->result >= 0 && is_current) {
		mappings->files->descriptors.count--;
		remap_confirm(mappings, check, generation);
	} else {
		remap_doubt(mappings, mapping, is_current ? check->result : -ESRCH);
		mappings->files->descriptors.count -= check->result < 0;
		descriptors_close(&mappings->files->descriptors, &check->result);
	}
	mapping_unref(mappings, mapping);
	free(check);
}

/* Returns false while a check is to come first. */
static bool remap_settle(struct mappings *mappings, struct mapping *mapping,
			 const struct mapping_route *route)
{
	struct remap_suspect *remap = mapping->remap;
	struct open_request request;

	if (!remap || mapping->file || mapping->opening)
		return true;
	if (remap->is_checking)
		return false;
	if (!backoff_allows(&remap->backoff, route->time))
		return true;
	/* A check of one part would say nothing of the others. */
	if (route->start != remap->start || route->end != remap->end ||
	    !remap_check_is_affordable(&mappings->remap_checker, clock_now())) {
		remap_doubt(mappings, mapping, -EAGAIN);
		return true;
	}
	if (!descriptors_can_open(&mappings->files->descriptors))
		return false;
	mapping_request(mapping, route, &request);
	remap->is_checking = true;
	mappings->files->descriptors.count++;
	mappings->counters->remap_checks++;
	remap_check_start(&mappings->remap_checker, mapping_ref(mapping), route->pid, &request);
	return false;
}

bool mapping_bind(struct mappings *mappings, struct mapping *mapping,
		  const struct mapping_route *route)
{
	struct source *source;

	if (!remap_settle(mappings, mapping, route))
		return false;
	source = mapping->source;
	if (mapping->file)
		mapping->file->last_sampled = MAX(mapping->file->last_sampled, route->time);
	if (!source || mapping->file)
		return true;
	if (mapping->opening)
		return false;
	if (source_holds_at(source, mapping->time)) {
		mapping->file = file_ref(source->file);
		file_note_user(mappings, mapping, route);
		return true;
	}
	if (route->time < mapping->retry_at)
		return true;
	if (failures_device_is_slow(mappings->failures, source->key.device)) {
		failure_note(mapping, -EBUSY);
		return true;
	}
	/* One look at a file serves all the mappings that were made before it. */
	if ((source->opening && !source->is_ambiguous) ||
	    !descriptors_can_open(&mappings->files->descriptors))
		return false;
	mapping->opening = source->opening = true;
	open_submit(mappings, mapping, route);
	return false;
}

bool mapping_reopen(struct mappings *mappings, struct mapping *mapping,
		    const struct mapping_route *route)
{
	struct file *file = mapping->file;

	if (file_is_open(file) || file->descriptor.is_opening)
		return true;
	if (route->time < file->descriptor.retry_at ||
	    failures_device_is_slow(mappings->failures, mapping->source->key.device))
		return false;
	if (descriptors_can_open(&mappings->files->descriptors)) {
		file->descriptor.is_opening = true;
		open_submit(mappings, mapping, route);
	}
	return true;
}

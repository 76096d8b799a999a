/* Names locations in files: from the cache on disk, and else through the sandbox. */
#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "daemon/files/debug.h"
#include "daemon/log.h"
#include "daemon/profiling/naming.h"
#include "symbolize/cache/name_store.h"
#include "symbolize/helper/reader.h"

/* A fiftieth of the time may go into reading DWARF, and this much at once. */
#define DWARF_TIME_SHARE 50
#define MAX_DWARF_CREDIT ((int64_t)(60 * SECOND))

struct name_job {
	struct job job;
	struct namer *namer;
	struct window *window;
	struct file *file;
	struct unnamed_vector unnamed;
	struct name_request request;
	struct name_key key;
	struct unpacked_store unpacked;

	struct name_list stored;
	struct name_list fresh;
	size_t asked; /* of the reader */
	size_t loaded;
	bool had_names;
	bool has_stored;
	bool has_debug_failed;
	bool is_complete; /* the fresh names are all that the key promises */
	int result;
	int dwarf_error;
	int store_error;
};

void namer_tend(struct namer *namer)
{
	uint64_t now = clock_now();
	int64_t earned = namer->tended_at ? (int64_t)(now - namer->tended_at) / DWARF_TIME_SHARE :
					    MAX_DWARF_CREDIT;
	int64_t room = MAX_DWARF_CREDIT - namer->dwarf_credit;

	namer->dwarf_credit += MIN(earned, room);
	namer->tended_at = now;
}

static void names_read(struct name_job *job, const struct u64_vector *offsets)
{
	struct name_request request = job->request;
	struct helper *helper = &job->namer->files->helper;
	uint64_t start = clock_now();

	request.with_dwarf &= job->namer->dwarf_credit > 0;
	if (job->unpacked.folder && request.with_dwarf == job->request.with_dwarf &&
	    !job->has_debug_failed)
		request.unpacked = &job->unpacked;
	job->result = reader_read_names(helper, &request, offsets, &job->fresh, &job->dwarf_error);
	if (request.with_dwarf)
		job->namer->dwarf_credit -= (int64_t)(clock_now() - start);
	job->is_complete =
		!job->result && !job->dwarf_error && request.with_dwarf == job->request.with_dwarf;

	/* A debug file that is bad, or is being replaced, must not cost the program's own names. */
	if (job->result && (request.debug.fd >= 0 || request.shared.fd >= 0)) {
		int first = job->result;

		request.debug.fd = request.shared.fd = -1;
		request.with_dwarf = false;
		request.unpacked = NULL;
		job->result = reader_read_names(helper, &request, offsets, &job->fresh,
						&job->dwarf_error);
		job->dwarf_error = first;
		job->has_debug_failed = !job->result && (first == -EBADMSG || first == -ETIMEDOUT);
	}
}

static void job_run(struct job *base)
{
	_cleanup_(vector_freep) struct u64_vector offsets = {};
	struct name_job *job = (struct name_job *)base;
	struct cache_folder *cache = job->namer->files->settings->cache;

	vector_foreach(unnamed, &job->unnamed)
		vector_push(&offsets, unnamed->offset);
	if (cache && job->has_stored)
		job->has_stored = name_store_load(cache, &job->key, &offsets, &job->stored);
	job->loaded = job->unnamed.count - offsets.count;
	job->asked = job->request.program.fd < 0 ? 0 : offsets.count;
	if (job->asked)
		names_read(job, &offsets);
	if (cache && job->is_complete && !job->has_debug_failed)
		job->store_error = name_store_append(cache, &job->key, &job->fresh);
}

static void problems_note(struct name_job *job)
{
	struct files *files = job->namer->files;
	struct file *file = job->file;
	/* What was asked for may fit where all that was read ahead did not. */
	int err = job->request.reads_ahead ? 0 : job->dwarf_error;

	file->ahead_failed |= job->request.reads_ahead && job->dwarf_error;
	if (job->asked)
		files_note_result(files, file->id.device, job->result);
	if (job->result)
		files_report(files, file, job->result);
	file->names_failed |= job->result == -EBADMSG;
	file->debug.has_failed |= job->has_debug_failed;
	if ((err == -EBADMSG || err == -ENOMEM || err == -ENOEXEC || job->has_debug_failed) &&
	    !file->dwarf_failed) {
		file->dwarf_failed = true;
		files->counters->file_failures++;
		if (files_may_log(files))
			log_line(
				"cannot read the debug information of %s: %s; its names come from symbol tables",
				file->path, reader_explain(-EBADMSG));
	} else if (!job->result && !job->is_complete) {
		files->counters->names_without_dwarf += job->asked;
	}
	if (files->settings->shares_disk && io_disk_is_unwritable(job->store_error))
		return;
	if (job->store_error && !job->namer->has_cache_failed)
		log_line("cannot keep names in %s: %s; they are read again after a restart",
			 files->settings->cache->path, error_text(job->store_error));
	job->namer->has_cache_failed |= job->store_error != 0;
}

static void job_finish(struct job *base)
{
	struct name_job *job = (struct name_job *)base;
	struct counters *counters = job->namer->files->counters;
	struct file *file = job->file;

	counters->name_reads += job->asked != 0;
	counters->names_from_disk += job->loaded;
	problems_note(job);
	file->was_unpacked |= job->had_names && !job->unpacked.may_write;
	if (job->key.debug_stamp == file->names_stamp) {
		/* The names here may have been dropped while it ran. */
		file->has_stored_names =
			job->has_stored || (job->had_names && !file->names.ranges.count);
		name_list_merge(&file->names, &job->stored);
		if (job->is_complete || file->dwarf_failed)
			name_list_merge(&file->names, &job->fresh);
	}
	vector_foreach(unnamed, &job->unnamed) {
		location_name(job->window, unnamed,
			      name_list_find(&job->stored, unnamed->offset) ? &job->stored :
									      &job->fresh);
		file_release(file);
	}
	file->name_jobs--;
	job->window->jobs--;
	vector_free(&job->unnamed);
	name_list_deinit(&job->stored);
	name_list_deinit(&job->fresh);
	free(job);
}

static bool file_can_be_read(const struct files *files, const struct file *file)
{
	return file->fd >= 0 && !file->names_failed &&
	       !files_device_is_slow(files, file->id.device);
}

/* A file that is read twice will be read again. Go's lines are too many to guess at. */
static bool is_worth_reading_ahead(const struct files *files, const struct file *file)
{
	return file->names.ranges.count && !file->ahead_failed &&
	       !(file->facts.name_sources & NAMES_FROM_GO) &&
	       name_list_memory(&file->names) < files->budget->names / 4;
}

static struct name_job *job_create(struct namer *namer, struct window *window, struct file *file)
{
	const struct debug_choice *choice = &file->debug.choice;
	bool can_read = file_can_be_read(namer->files, file);
	bool has_debug = !can_read || choice->debug.fd >= 0 || choice->shared.fd >= 0;
	struct name_job *job = NEW(struct name_job);

	*job = (struct name_job){ { NULL, job_run, job_finish }, namer, window, .file = file };
	job->request = (struct name_request){ { can_read ? file->fd : -1, file->id },
					      choice->debug,
					      choice->shared,
					      namer->files->settings->style,
					      !file->dwarf_failed &&
						      ((file->facts.name_sources |
							(has_debug ? choice->name_sources : 0)) &
						       NAMES_FROM_DWARF),
					      is_worth_reading_ahead(namer->files, file),
					      NULL };
	job->key = (struct name_key){ file->id, has_debug ? debug_choice_stamp(choice) : 0,
				      file->facts.build_id, job->request.style,
				      job->request.with_dwarf };
	job->had_names = file->names.ranges.count;
	/* A file that is read only once needs no copy, and one try bounds what is written. */
	job->unpacked = (struct unpacked_store){ namer->files->settings->cache, &job->key,
						 job->had_names && !file->was_unpacked };
	job->has_stored = file->has_stored_names || !job->had_names || !can_read;
	job->has_debug_failed = file->debug.has_failed;
	if (job->has_debug_failed)
		job->request.debug.fd = job->request.shared.fd = -1;
	file->name_jobs++;
	window->jobs++;
	return job;
}

static int unnamed_compare(const void *a, const void *b)
{
	const struct unnamed *first = a, *second = b;

	return COMPARE(first->file->serial, second->file->serial) ?:
		       COMPARE(first->offset, second->offset);
}

void namer_name_files(struct namer *namer, struct window *window)
{
	VECTOR(struct name_job *) jobs = {};
	struct name_job *job = NULL;
	size_t kept = 0;

	vector_sort(&window->unnamed, unnamed_compare);
	vector_foreach(unnamed, &window->unnamed) {
		struct file *file = unnamed->file;
		bool joins = job && job->file == file && job->unnamed.count < READER_MAX_OFFSETS;

		/* What one job reads, the next for that file need not. */
		if (!joins &&
		    (file->opening || file->name_jobs || !debug_is_ready(namer->files, file))) {
			window->unnamed.items[kept++] = *unnamed;
		} else if (name_list_find(&file->names, unnamed->offset)) {
			location_name(window, unnamed, &file->names);
			file_release(file);
		} else {
			if (!joins) {
				job = job_create(namer, window, file);
				vector_push(&jobs, job);
			}
			vector_push(&job->unnamed, *unnamed);
		}
	}
	window->unnamed.count = kept;
	vector_foreach(made, &jobs)
		worker_submit(namer->files->naming, &(*made)->job);
	vector_free(&jobs);
}

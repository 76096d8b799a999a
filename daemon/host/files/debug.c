#include "daemon/host/files/debug.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/common/log.h"

/* Names wait no longer than this for a search. */
#define SEARCH_TIMEOUT (5 * SECOND)

#define STUCK_SEARCH_PAUSE MINUTE
#define KILLED_SEARCH_PAUSE SECOND
#define FAILED_DOWNLOAD_PAUSE MINUTE
#define DOWNLOAD_PAUSE (60 * MINUTE)
#define MAX_WAITING_DOWNLOADS 64
#define MAX_MISSES 4

struct debug_job {
	struct job job;
	struct debug_finder *finder;
	struct file *file;
	int result;

	struct file_facts facts;
	struct root_route root;
	struct debug_verdicts verdicts;
	struct debug_choice choice;

	struct build_id wanted;
	char reason[DEBUGINFOD_REASON_SIZE];
};

int debug_finder_start(struct debug_finder *finder, int notify_fd)
{
	const struct name_settings *settings = finder->settings;

	finder->places.folders = settings->debug_folders;
	if (!settings->debuginfod_urls.count || !settings->cache)
		return 0;
	finder->debuginfod.urls = settings->debuginfod_urls;
	finder->debuginfod.cache = settings->cache;
	finder->places.downloads = settings->cache->path;
	return worker_create("lsprofd-fetch", 1, notify_fd, &finder->downloader);
}

void debug_finder_finish_jobs(struct debug_finder *finder)
{
	if (finder->downloader)
		worker_finish(finder->downloader);
}

void debug_finder_cancel_jobs(struct debug_finder *finder)
{
	finder->debuginfod.is_stopping = true;
	worker_destroy(TAKE_PTR(finder->downloader));
}

bool debug_finder_is_downloading(const struct debug_finder *finder)
{
	return finder->downloader && (worker_backlog(finder->downloader) ||
				      worker_backlog(finder->inspector->search.worker));
}

static struct debug_job *job_create(struct debug_finder *finder, struct file *file,
				    struct job steps)
{
	struct debug_job *job = NEW(struct debug_job);

	*job = (struct debug_job){ steps, finder, file_ref(file), .choice = DEBUG_CHOICE_INIT };
	return job;
}

static void job_destroy(struct debug_job *job)
{
	debug_choice_deinit(&job->choice);
	file_unref(job->file);
	free(job);
}

static void download_run(struct job *base)
{
	struct debug_job *job = (struct debug_job *)base;

	job->result = debuginfod_fetch(&job->finder->debuginfod, &job->wanted, job->reason);
}

static void download_finish(struct job *base)
{
	struct debug_job *job = (struct debug_job *)base;
	struct debug_state *debug = &job->file->debug;
	bool has_failed = job->result == -EIO || job->result == -EFBIG;

	job->finder->counters->debug_downloads += !job->result;
	debug->download_at =
		clock_now() + (job->result == -EIO ? FAILED_DOWNLOAD_PAUSE : DOWNLOAD_PAUSE);
	if (has_failed && !debug->reported && failures_may_log(job->finder->failures)) {
		debug->reported = true;
		log_line("cannot download the debug file of %s: %s", job->file->path, job->reason);
	}
	if (!job->result)
		debug->search_at = 0;
	if (!job->result && !debug->searching_since)
		debug_search_start(job->finder, job->file, &debug->root);
	job_destroy(job);
}

static void download_start(struct debug_finder *finder, struct file *file,
			   const struct build_id *wanted)
{
	struct debug_state *debug = &file->debug;
	bool is_other = memcmp(wanted, &debug->downloaded, sizeof(*wanted)) != 0;
	struct debug_job *job;

	if (!finder->downloader || !wanted->size || debug->download_at == NEVER ||
	    (!is_other && clock_now() < debug->download_at) ||
	    worker_backlog(finder->downloader) >= MAX_WAITING_DOWNLOADS)
		return;
	job = job_create(finder, file, (struct job){ NULL, download_run, download_finish });
	job->wanted = debug->downloaded = *wanted;
	debug->download_at = NEVER;
	worker_submit(finder->downloader, &job->job);
}

static void search_run(struct job *base)
{
	struct debug_job *job = (struct debug_job *)base;
	struct debug_subject subject = { job->file->path, &job->file->id, &job->facts, job->root };
	const char *downloads = job->finder->places.downloads;

	job->result = debug_search(&job->finder->inspector->search.opener, &job->finder->places,
				   &subject, &job->verdicts, &job->choice);
	/* A download that is damaged is made again. */
	if (downloads && job->choice.refused && text_after(job->choice.refused, downloads))
		unlinkat(job->finder->debuginfod.cache->fd, text_base_name(job->choice.refused), 0);
	/* Opening a download keeps it in the cache. */
	if (downloads && job->choice.path && text_after(job->choice.path, downloads))
		closep(&(int){ cache_folder_open(job->finder->debuginfod.cache,
						 text_base_name(job->choice.path), O_RDONLY) });
}

static void choice_close(struct debug_finder *finder, struct debug_choice *choice)
{
	descriptors_close(finder->descriptors, &choice->debug.fd);
	descriptors_close(finder->descriptors, &choice->shared.fd);
}

/*
 * A search may find nothing only because the process has exited, so it takes several misses to drop
 * a debug file.
 */
static void choice_adopt(struct debug_finder *finder, struct file *file,
			 struct debug_choice *choice)
{
	struct debug_choice old = file->debug.choice;
	uint64_t stamp = debug_choice_stamp(choice);
	bool is_open = old.debug.fd >= 0 || old.shared.fd >= 0;

	file->debug.misses = stamp ? 0 : file->debug.misses + 1;
	if (stamp ? !descriptors_can_spare(finder->descriptors) : file->debug.misses < MAX_MISSES)
		return;
	if (stamp == debug_choice_stamp(&old) && (is_open || !stamp))
		return;
	if (file->names.jobs) {
		file->debug.search_at = 0;
		return;
	}
	if (stamp != file->names.debug_stamp) {
		file_forget_names(file);
		file->names.debug_stamp = stamp;
		file->names.trouble = (struct name_trouble){};
		file->names.was_unpacked = false;
	}
	file->debug.choice = *choice;
	*choice = old;
	file->debug.needs_reopening = stamp && !file_is_open(file);
	if (!file_is_open(file))
		choice_close(finder, &file->debug.choice);
}

static void search_finish(struct job *base)
{
	struct debug_job *job = (struct debug_job *)base;
	struct debug_state *debug = &job->file->debug;
	struct debug_choice *choice = &job->choice;
	struct build_id missing = choice->missing;
	struct debug_finder *finder = job->finder;

	finder->descriptors->count += (choice->debug.fd >= 0) + (choice->shared.fd >= 0);
	debug->searching_since = 0;
	debug->verdicts = job->verdicts;
	if (job->result == -ETIMEDOUT)
		debug->search_at = clock_now() + STUCK_SEARCH_PAUSE;
	else if (job->result == -EPIPE)
		debug->search_at = MIN(debug->search_at, clock_now() + KILLED_SEARCH_PAUSE);
	if (choice->refused && !choice->path && !debug->reported &&
	    failures_may_log(finder->failures)) {
		debug->reported = true;
		log_line("not using %s: it is not from the same build as %s", choice->refused,
			 job->file->path);
	}
	if (!job->result) {
		choice_adopt(finder, job->file, choice);
		download_start(finder, job->file, &missing);
	}
	choice_close(finder, choice);
	job_destroy(job);
}

bool debug_is_due(const struct debug_finder *finder, const struct file *file, uint64_t time)
{
	const struct debug_state *debug = &file->debug;

	return (time >= debug->search_at || (debug->needs_reopening && file_is_open(file))) &&
	       !debug->searching_since && debug_is_wanted(&file->facts) &&
	       !finder->settings->addresses_only;
}

void debug_search_start(struct debug_finder *finder, struct file *file,
			const struct root_route *root)
{
	struct debug_job *job =
		job_create(finder, file, (struct job){ NULL, search_run, search_finish });
	struct debug_state *debug = &file->debug;

	job->facts = file->facts;
	job->root = debug->root = *root;
	job->verdicts = debug->verdicts;
	debug->verdicts = (struct debug_verdicts){};
	debug->searching_since = clock_now();
	debug->search_at = debug->searching_since + finder->settings->search_interval;
	debug->needs_reopening &= !file_is_open(file);
	finder->counters->debug_searches++;
	worker_submit(finder->inspector->search.worker, &job->job);
}

bool debug_is_ready(struct debug_finder *finder, struct file *file)
{
	if (debug_is_due(finder, file, 0))
		debug_search_start(finder, file, &file->debug.root);
	return !file->debug.searching_since ||
	       clock_now() > file->debug.searching_since + SEARCH_TIMEOUT;
}

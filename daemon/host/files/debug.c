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
	struct files *files;
	struct file *file;
	int result;

	struct file_facts facts;
	struct root_route root;
	struct debug_verdicts verdicts;
	struct debug_choice choice;

	struct build_id wanted;
	char reason[DEBUGINFOD_REASON_SIZE];
};

static struct debug_job *job_create(struct files *files, struct file *file, struct job steps)
{
	struct debug_job *job = NEW(struct debug_job);

	*job = (struct debug_job){ steps, files, file_ref(file), .choice = DEBUG_CHOICE_INIT };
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

	job->result = debuginfod_fetch(&job->files->debuginfod, &job->wanted, job->reason);
}

static void download_finish(struct job *base)
{
	struct debug_job *job = (struct debug_job *)base;
	struct debug_state *debug = &job->file->debug;
	bool has_failed = job->result == -EIO || job->result == -EFBIG;

	job->files->counters->debug_downloads += !job->result;
	debug->download_at =
		clock_now() + (job->result == -EIO ? FAILED_DOWNLOAD_PAUSE : DOWNLOAD_PAUSE);
	if (has_failed && !debug->reported && files_may_log(job->files)) {
		debug->reported = true;
		log_line("cannot download the debug file of %s: %s", job->file->path, job->reason);
	}
	if (!job->result)
		debug->search_at = 0;
	if (!job->result && !debug->searching_since)
		debug_search_start(job->files, job->file, &debug->root);
	job_destroy(job);
}

static void download_start(struct files *files, struct file *file, const struct build_id *wanted)
{
	struct debug_state *debug = &file->debug;
	bool is_other = memcmp(wanted, &debug->downloaded, sizeof(*wanted)) != 0;
	struct debug_job *job;

	if (!files->downloading || !wanted->size || debug->download_at == NEVER ||
	    (!is_other && clock_now() < debug->download_at) ||
	    worker_backlog(files->downloading) >= MAX_WAITING_DOWNLOADS)
		return;
	job = job_create(files, file, (struct job){ NULL, download_run, download_finish });
	job->wanted = debug->downloaded = *wanted;
	debug->download_at = NEVER;
	worker_submit(files->downloading, &job->job);
}

static void search_run(struct job *base)
{
	struct debug_job *job = (struct debug_job *)base;
	struct debug_subject subject = { job->file->path, &job->file->id, &job->facts, job->root };
	const char *downloads = job->files->debug_places.downloads;

	job->result = debug_search(&job->files->finder, &job->files->debug_places, &subject,
				   &job->verdicts, &job->choice);
	/* A download that is damaged is made again. */
	if (downloads && job->choice.refused && text_after(job->choice.refused, downloads))
		unlinkat(job->files->debuginfod.cache->fd, text_base_name(job->choice.refused), 0);
	/* Opening a download keeps it in the cache. */
	if (downloads && job->choice.path && text_after(job->choice.path, downloads))
		closep(&(int){ cache_folder_open(job->files->debuginfod.cache,
						 text_base_name(job->choice.path), O_RDONLY) });
}

static void choice_close(struct files *files, struct debug_choice *choice)
{
	files_close_fd(files, &choice->debug.fd);
	files_close_fd(files, &choice->shared.fd);
}

/* Finding nothing may mean only that the process has gone, so that is not believed at once. */
static void choice_adopt(struct files *files, struct file *file, struct debug_choice *choice)
{
	struct debug_choice old = file->debug.choice;
	uint64_t stamp = debug_choice_stamp(choice);
	bool is_open = old.debug.fd >= 0 || old.shared.fd >= 0;

	file->debug.misses = stamp ? 0 : file->debug.misses + 1;
	if (stamp ? !files_can_spare(files) : file->debug.misses < MAX_MISSES)
		return;
	if (stamp == debug_choice_stamp(&old) && (is_open || !stamp))
		return;
	if (file->name_jobs) {
		file->debug.search_at = 0;
		return;
	}
	if (stamp != file->names_stamp) {
		file_forget_names(file);
		file->names_stamp = stamp;
		file->name_trouble = (struct name_trouble){};
		file->was_unpacked = file->ahead_failed = false;
	}
	file->debug.choice = *choice;
	*choice = old;
	file->debug.needs_reopening = stamp && file->fd < 0;
	if (file->fd < 0)
		choice_close(files, &file->debug.choice);
}

static void search_finish(struct job *base)
{
	struct debug_job *job = (struct debug_job *)base;
	struct debug_state *debug = &job->file->debug;
	struct debug_choice *choice = &job->choice;
	struct build_id missing = choice->missing;
	struct files *files = job->files;

	files->open_count += (choice->debug.fd >= 0) + (choice->shared.fd >= 0);
	debug->searching_since = 0;
	debug->verdicts = job->verdicts;
	if (job->result == -ETIMEDOUT)
		debug->search_at = clock_now() + STUCK_SEARCH_PAUSE;
	else if (job->result == -EPIPE)
		debug->search_at = MIN(debug->search_at, clock_now() + KILLED_SEARCH_PAUSE);
	if (choice->refused && !choice->path && !debug->reported && files_may_log(files)) {
		debug->reported = true;
		log_line("not using %s: it is not from the same build as %s", choice->refused,
			 job->file->path);
	}
	if (!job->result) {
		choice_adopt(files, job->file, choice);
		download_start(files, job->file, &missing);
	}
	choice_close(files, choice);
	job_destroy(job);
}

bool debug_is_due(const struct files *files, const struct file *file, uint64_t time)
{
	const struct debug_state *debug = &file->debug;

	return (time >= debug->search_at || (debug->needs_reopening && file->fd >= 0)) &&
	       !debug->searching_since && debug_is_wanted(&file->facts) &&
	       !files->settings->addresses_only;
}

void debug_search_start(struct files *files, struct file *file, const struct root_route *root)
{
	struct debug_job *job =
		job_create(files, file, (struct job){ NULL, search_run, search_finish });
	struct debug_state *debug = &file->debug;

	job->facts = file->facts;
	job->root = debug->root = *root;
	job->verdicts = debug->verdicts;
	debug->verdicts = (struct debug_verdicts){};
	debug->searching_since = clock_now();
	debug->search_at = debug->searching_since + files->settings->search_interval;
	debug->needs_reopening &= file->fd < 0;
	files->counters->debug_searches++;
	worker_submit(files->searching, &job->job);
}

bool debug_is_ready(struct files *files, struct file *file)
{
	if (debug_is_due(files, file, 0))
		debug_search_start(files, file, &file->debug.root);
	return !file->debug.searching_since ||
	       clock_now() > file->debug.searching_since + SEARCH_TIMEOUT;
}

#include "daemon/store/history.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/io.h"
#include "daemon/common/log.h"
#include "proto/formats/gzip.h"
#include "proto/formats/read.h"
#include "proto/profile/summary.h"

/* A host's windows grow with its CPUs, so this many keep the wait about the same. */
#define MAX_THREADS 8
#define WINDOWS_PER_THREAD 16

/* What the threads share. */
struct merge_state {
	int folder;
	bool is_base;
	uint64_t last; /* the last window's sequence */
	size_t share;  /* bytes at which a thread flushes its batch into @merge */
	atomic_int error;
	pthread_mutex_t lock;
	struct merge *merge;
};

/* One thread's run of windows. */
struct batch {
	struct merge_state *shared;
	const struct window_file *files;
	size_t count;
	struct merge merge;
	size_t damaged;
	pthread_t thread;
	bool has_thread;
};

int history_open(const char *state_dir)
{
	_cleanup_(freep) char *path = xasprintf("%s/" HISTORY_FOLDER, state_dir);
	_cleanup_(closep) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int err = folder < 0 ? -errno : folder_check_format(folder);

	/* Windows that were copied from another host may come alone. */
	return err && (folder < 0 || err != -ENOENT) ? err : take_fd(&folder);
}

char *history_explain(const char *state_dir, int err)
{
	if (err == -EPROTO)
		return xasprintf("the history in %s is not of version 1; upgrade lsprofd",
				 state_dir);
	if (err == -ENOENT)
		return xasprintf(
			"there is no history in %s; start the daemon, or give its --state-dir, or a file",
			state_dir);
	return xasprintf(
		"cannot read the history in %s: %s; run as root, or join the group lsprofd",
		state_dir, error_text(err));
}

static int sequence_compare(const void *a, const void *b)
{
	return COMPARE(((const struct window_file *)a)->sequence,
		       ((const struct window_file *)b)->sequence);
}

void history_choose(const struct window_files *all, struct time_range range,
		    struct window_files *ret)
{
	vector_foreach(file, all) {
		uint64_t middle = file->time + file->duration / 2;

		if (middle >= range.since && middle < range.until)
			vector_push(ret, *file);
	}
	if (!ret->count)
		vector_foreach(file, all)
			if (file->time < range.until && file->time + file->duration > range.since)
				vector_push(ret, *file);
	vector_sort(ret, sequence_compare);
}

struct time_range history_extent(const struct window_files *files)
{
	struct time_range extent = { files->count ? UINT64_MAX : 0, 0 };

	vector_foreach(file, files) {
		extent.since = MIN(extent.since, file->time);
		extent.until = MAX(extent.until, file->time + file->duration);
	}
	return extent;
}

int history_read(int folder, const struct window_file *file, size_t limit, struct profile **ret)
{
	_cleanup_(vector_freep) struct buffer bytes = {};

	vector_reserve(&bytes, MIN(file->size, limit) + 4096);
	return folder_read(folder, window_file_name(file).text, limit, &bytes) ?:
		       pprof_read(&bytes, limit, ret);
}

static void batch_flush(struct batch *batch)
{
	struct merge_state *shared = batch->shared;
	int err;

	pthread_mutex_lock(&shared->lock);
	err = shared->error ?: merge_join(shared->merge, &batch->merge, shared->is_base);
	if (err)
		shared->error = err;
	pthread_mutex_unlock(&shared->lock);
}

static void *batch_read(void *context)
{
	struct batch *batch = context;
	struct merge_state *shared = batch->shared;

	for (size_t i = 0; i < batch->count && !shared->error; i++) {
		_cleanup_(profile_destroyp) struct profile *profile = NULL;
		int err = history_read(shared->folder, &batch->files[i],
				       batch->merge.settings.limit, &profile);

		if (!err && batch->files[i].sequence != shared->last)
			profile_forget_levels(profile);
		/* The daemon may have removed the window since it was listed. */
		if (err && err != -EACCES && err != -EFBIG)
			batch->damaged += err != -ENOENT;
		else if ((err = err ?: merge_add(&batch->merge, profile, false)))
			shared->error = err;
		else if (merge_memory(&batch->merge) > shared->share)
			batch_flush(batch);
	}
	return NULL;
}

static size_t thread_count(size_t windows)
{
	cpu_set_t allowed;
	size_t cpus =
		sched_getaffinity(0, sizeof(allowed), &allowed) ? MAX_THREADS : CPU_COUNT(&allowed);

	return MAX(MIN(MIN(cpus, MAX_THREADS), windows / WINDOWS_PER_THREAD), 1);
}

int history_merge(int folder, const struct window_files *files, struct merge *merge, bool is_base,
		  size_t *damaged)
{
	struct batch batches[MAX_THREADS];
	size_t count = thread_count(files->count);
	struct merge_state shared = { .folder = folder,
				      .is_base = is_base,
				      .last = files->count ? vector_last(files)->sequence : 0,
				      .share = merge->settings.limit / count,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .merge = merge };
	const struct merge_settings settings = merge->settings;

	for (size_t i = 0; i < count; i++) {
		size_t first = files->count * i / count, end = files->count * (i + 1) / count;
		struct batch *batch = &batches[i];

		*batch = (struct batch){ .shared = &shared,
					 .files = files->items + first,
					 .count = end - first,
					 .merge.settings = settings };
		batch->has_thread =
			i && pthread_create(&batch->thread, NULL, batch_read, batch) == 0;
	}
	for (struct batch *batch = batches; batch < batches + count; batch++) {
		if (batch->has_thread)
			pthread_join(batch->thread, NULL);
		else
			batch_read(batch);
		batch_flush(batch);
		merge_deinit(&batch->merge);
		*damaged += batch->damaged;
	}
	return shared.error;
}

int history_summary(int folder, const struct window_file *file, size_t limit, struct buffer *out)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	_cleanup_(closep) int fd = folder_open(folder, window_file_name(file).text);
	uint8_t head[GZIP_HEAD_SIZE];
	ssize_t size = fd < 0 ? 0 : read(fd, head, sizeof(head));
	struct cursor note = gzip_find_note(head, MAX(size, 0));
	int err;

	out->count = 0;
	if (!note.failed) {
		buffer_append(out, note.position, cursor_left(&note));
		return 0;
	}
	err = history_read(folder, file, limit, &profile);
	if (!err)
		summary_make(profile, GZIP_MAX_NOTE, out);
	return err;
}

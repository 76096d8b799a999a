#include "daemon/store/history.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/io.h"
#include "daemon/common/log.h"
#include "proto/formats/gzip.h"
#include "proto/formats/pprof.h"
#include "proto/formats/read.h"
#include "proto/profile/oom_kills.h"
#include "proto/profile/summary.h"

#define MAX_KILLS_NOTE KIB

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
	vector_sort(ret, window_file_compare);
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

void window_summary_deinit(struct window_summary *summary)
{
	vector_free(&summary->services);
	vector_free(&summary->kills);
}

static void summarize(const struct profile *profile, struct window_summary *out)
{
	oom_kills_summarize(profile, MAX_KILLS_NOTE, &out->kills);
	summary_make(profile, GZIP_MAX_NOTE - out->kills.count, &out->services);
}

struct buffer history_encode(const struct profile *profile)
{
	_cleanup_(window_summary_deinit) struct window_summary summary = {};
	struct buffer bytes = pprof_encode(profile);

	summarize(profile, &summary);
	gzip_add_note(&bytes, NOTE_SERVICES, &summary.services);
	if (summary.kills.count)
		gzip_add_note(&bytes, NOTE_OOM_KILLS, &summary.kills);
	return bytes;
}

int history_summary(int folder, const struct window_file *file, size_t limit,
		    struct window_summary *out)
{
	_cleanup_(profile_destroyp) struct profile *profile = NULL;
	_cleanup_(closep) int fd = folder_open(folder, window_file_name(file).text);
	uint8_t head[GZIP_HEAD_SIZE];
	ssize_t size = fd < 0 ? 0 : read(fd, head, sizeof(head));
	struct cursor services = gzip_find_note(head, MAX(size, 0), NOTE_SERVICES);
	struct cursor kills = gzip_find_note(head, MAX(size, 0), NOTE_OOM_KILLS);
	int err;

	out->services.count = out->kills.count = 0;
	if (!services.failed) {
		buffer_append(&out->services, services.position, cursor_left(&services));
		if (!kills.failed)
			buffer_append(&out->kills, kills.position, cursor_left(&kills));
		return 0;
	}
	err = history_read(folder, file, limit, &profile);
	if (!err)
		summarize(profile, out);
	return err;
}

#include "daemon/store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define FORMAT_NAME "format"
#define FORMAT_TEXT "lsprofd history 1\n"
#define LOCK_NAME "lock"
#define WINDOW_SUFFIX ".pb.gz"
#define TEMPORARY_SUFFIX ".partial"

#define BLOCK_SIZE 4096
#define FOLDER_MODE 0750
#define FILE_MODE 0640
#define SAFE_OPEN (O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

/* No signal interrupts a write within one page. */
#define SMALLEST_PAGE 4096

/* A daemon that was killed keeps its lock until its last thread has gone. */
#define LOCK_TIMEOUT SECOND

struct window_name window_file_name(const struct window_file *file)
{
	time_t seconds = (time_t)(file->time / SECOND);
	struct window_name name;
	struct tm utc;
	char date[20];

	strftime(date, sizeof(date), "%Y%m%dT%H%M%S", gmtime_r(&seconds, &utc));
	snprintf(name.text, sizeof(name.text), "%013lu-%s.%03luZ-%lums.%s" WINDOW_SUFFIX,
		 file->sequence, date, file->time % SECOND / MILLISECOND,
		 file->duration / MILLISECOND, kinds[file->kind].name);
	return name;
}

uint64_t folder_usage(uint64_t size)
{
	return (size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE;
}

int window_file_compare(const void *a, const void *b)
{
	return COMPARE(((const struct window_file *)a)->sequence,
		       ((const struct window_file *)b)->sequence);
}

/* Accepts only the names that window_file_name() gives. */
static bool name_parse(const char *name, struct window_file *file)
{
	struct tm utc = {};
	char *rest;

	file->sequence = strtoull(name, &rest, 10);
	rest = strptime(rest, "-%Y%m%dT%H%M%S.", &utc);
	if (!rest)
		return false;
	file->time = timegm(&utc) * SECOND + strtoull(rest, &rest, 10) * MILLISECOND;
	file->duration = text_after(rest, "Z-") ? strtoull(rest + 2, NULL, 10) * MILLISECOND : 0;
	for (file->kind = 0; file->sequence < 1UL << 60 && file->kind < KIND_COUNT; file->kind++)
		if (text_equal(window_file_name(file).text, name))
			return true;
	return false;
}

static int lock_try(const char *path, int flags)
{
	_cleanup_(freep) char *name = xasprintf("%s/" LOCK_NAME, path);
	_cleanup_(closep) int fd = open(name, flags | SAFE_OPEN, 0600);
	uint64_t deadline = clock_now() + LOCK_TIMEOUT;

	if (fd < 0)
		return -errno;
	while (flock(fd, LOCK_EX | LOCK_NB)) {
		if (errno != EWOULDBLOCK || clock_now() > deadline)
			return errno == EWOULDBLOCK ? -EBUSY : -errno;
		usleep(10000);
	}
	return take_fd(&fd);
}

/* A file that is open for writing keeps its file system from going read-only, but NFS needs it. */
static int lock_take(const char *path, int flags)
{
	int fd = lock_try(path, flags | O_RDONLY);

	return fd == -EBADF ? lock_try(path, flags | O_RDWR) : fd;
}

int folder_check_format(int folder)
{
	_cleanup_(vector_freep) struct buffer text = {};
	int err = folder_read(folder, FORMAT_NAME, KIB, &text);

	return err ?: text_equal(buffer_string(&text), FORMAT_TEXT) ? 0 : -EPROTO;
}

/* A new name is durable only once its folder is. Some file systems cannot sync a folder. */
static int folder_sync(int folder)
{
	return fsync(folder) && errno != EINVAL ? -errno : 0;
}

static int format_settle(int folder)
{
	_cleanup_(closep) int parent = -1;
	_cleanup_(vector_freep) struct buffer text = {};
	int err = folder_check_format(folder);

	if (err != -ENOENT)
		return err;
	/* The folder itself is new. */
	parent = openat(folder, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (parent >= 0)
		folder_sync(parent);
	buffer_append_string(&text, FORMAT_TEXT);
	return folder_write(folder, FORMAT_NAME, &text);
}

int folder_claim(const char *state_dir, int *lock)
{
	_cleanup_(freep) char *path = xasprintf("%s/" HISTORY_FOLDER, state_dir);
	_cleanup_(closep) int folder = io_open_own_folder(path, FOLDER_MODE);
	/* Even if the folder is another user's, a daemon that runs there is the error to report. */
	_cleanup_(closep) int held = lock_take(path, folder < 0 ? 0 : O_CREAT);
	int err;

	if (folder < 0 || held < 0)
		return folder >= 0 || held == -EBUSY ? held : folder;
	err = format_settle(folder);
	if (err)
		return err;
	fchmod(folder, FOLDER_MODE);
	*lock = take_fd(&held);
	return take_fd(&folder);
}

void folder_list_run(int folder, enum kind kind, uint64_t first, uint64_t last,
		     struct window_files *ret)
{
	int fd = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		uint64_t sequence = strtoull(entry->d_name, NULL, 10);
		struct window_file file;
		struct stat status;

		if (sequence < first || sequence > last || !name_parse(entry->d_name, &file) ||
		    (kind != KIND_COUNT && file.kind != kind) ||
		    fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;
		file.size = status.st_size;
		vector_push(ret, file);
	}
}

void folder_list(int folder, struct window_files *ret)
{
	folder_list_kind(folder, KIND_COUNT, ret);
}

void folder_list_kind(int folder, enum kind kind, struct window_files *ret)
{
	folder_list_run(folder, kind, 0, UINT64_MAX, ret);
}

int folder_open(int folder, const char *name)
{
	int fd = openat(folder, name, O_RDONLY | SAFE_OPEN);

	return fd < 0 ? -errno : fd;
}

int folder_create(int folder, const char *name)
{
	int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | SAFE_OPEN, FILE_MODE);

	if (fd < 0)
		return -errno;
	fchmod(fd, FILE_MODE);
	return fd;
}

int folder_read(int folder, const char *name, size_t limit, struct buffer *out)
{
	_cleanup_(closep) int fd = folder_open(folder, name);

	return fd < 0 ? fd : io_read_rest(fd, limit, out);
}

/* All windows share one temporary name, so that a crash leaves at most one behind. */
int folder_write(int folder, const char *name, const struct buffer *bytes)
{
	_cleanup_(freep) char *temporary = xasprintf(
		".%s" TEMPORARY_SUFFIX, text_ends_with(name, WINDOW_SUFFIX) ? "window" : name);
	_cleanup_(closep) int fd = folder_create(folder, temporary);
	int err;

	if (fd < 0)
		return fd;
	err = io_write_all(fd, bytes->items, bytes->count);
	if (!err && (fdatasync(fd) || renameat(folder, temporary, folder, name)))
		err = -errno;
	if (err)
		unlinkat(folder, temporary, 0);
	return err ?: folder_sync(folder);
}

int folder_update(int folder, const char *name, const struct buffer *bytes)
{
	_cleanup_(closep) int fd = openat(folder, name, O_WRONLY | SAFE_OPEN);

	if (fd < 0 || bytes->count > SMALLEST_PAGE)
		return folder_write(folder, name, bytes);
	return io_write_all(fd, bytes->items, bytes->count) ?:
		       ftruncate(fd, (off_t)bytes->count)   ? -errno :
							      0;
}

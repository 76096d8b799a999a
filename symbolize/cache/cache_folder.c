#include "symbolize/cache/cache_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/lock.h"
#include "symbolize/file_facts.h"

#define BLOCK_SIZE 4096

/* History stops growing at one, so the cache never takes the last of its room. */
#define DISK_RESERVES 2

struct entry {
	uint64_t used_at;
	uint64_t size;
	char *name;
};

static uint64_t build_stamp_read(void)
{
	_cleanup_(closep) int self = open("/proc/self/exe", O_PATH | O_CLOEXEC);
	struct file_id own = {};

	file_id_read(self, &own, NULL);
	return own.modified ^ own.size << 32 ^ own.inode;
}

int cache_folder_create(const char *path, uint64_t limit, struct cache_folder **ret)
{
	_cleanup_(closep) int fd = io_open_own_folder(path, 0700);
	char *absolute;

	if (fd < 0)
		return fd;
	absolute = realpath(path, NULL);
	if (!absolute)
		return -errno;
	*ret = NEW(struct cache_folder);
	**ret = (struct cache_folder){ .fd = take_fd(&fd),
				       .path = absolute,
				       .limit = limit,
				       .build_stamp = build_stamp_read(),
				       .lock = PTHREAD_MUTEX_INITIALIZER };
	return 0;
}

void cache_folder_destroy(struct cache_folder *folder)
{
	if (!folder)
		return;
	closep(&folder->fd);
	free(folder->path);
	free(folder);
}

/* The descriptor keeps its number, since other threads may be using it. */
static int folder_remake(struct cache_folder *folder)
{
	_cleanup_(closep) int fd = io_open_own_folder(folder->path, 0700);
	LOCK_SCOPE(&folder->lock);

	if (fd < 0)
		return fd;
	folder->is_counted = false;
	return dup3(fd, folder->fd, O_CLOEXEC) < 0 ? -errno : 0;
}

static int file_open(const struct cache_folder *folder, const char *name, int flags)
{
	int fd = openat(folder->fd, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);

	if (fd < 0)
		return -errno;
	futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } });
	return fd;
}

int cache_folder_open(struct cache_folder *folder, const char *name, int flags)
{
	int fd = file_open(folder, name, flags);

	if (fd == -ENOENT && flags & O_CREAT)
		return folder_remake(folder) ?: file_open(folder, name, flags);
	return fd;
}

static int entry_compare(const void *a, const void *b)
{
	return COMPARE(((const struct entry *)a)->used_at, ((const struct entry *)b)->used_at);
}

static uint64_t nanoseconds(struct timespec time)
{
	return time.tv_sec * SECOND + time.tv_nsec;
}

/* Counts the files. Above @target, it evicts the least recently used, and some more for slack. */
static void folder_trim(struct cache_folder *folder, uint64_t target)
{
	int fd = openat(folder->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_(closedirp) DIR *listing = fd < 0 ? NULL : fdopendir(fd);
	VECTOR(struct entry) entries = {};
	struct stat status;

	if (!listing)
		return;
	folder->used = 0;
	folder->is_counted = true;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		if (fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;
		vector_push(&entries, (struct entry){ .used_at = MAX(nanoseconds(status.st_atim),
								     nanoseconds(status.st_mtim)),
						      .size = status.st_size + BLOCK_SIZE,
						      .name = xstrdup(entry->d_name) });
		folder->used += vector_last(&entries)->size;
	}
	vector_sort(&entries, entry_compare);
	if (folder->used > target)
		target -= MIN(target, folder->limit / 8);
	vector_foreach(entry, &entries) {
		if (folder->used > target && unlinkat(fd, entry->name, 0) == 0)
			folder->used -= entry->size;
		free(entry->name);
	}
	vector_free(&entries);
}

int cache_folder_make_room(struct cache_folder *folder, uint64_t size)
{
	bool fits;

	size += BLOCK_SIZE;
	if (size > folder->limit)
		return -EFBIG;
	if (!io_disk_has_room(folder->fd, DISK_RESERVES, size))
		return -ENOSPC;
	pthread_mutex_lock(&folder->lock);
	if (!folder->is_counted || folder->used + size > folder->limit)
		folder_trim(folder, folder->limit - size);
	fits = folder->is_counted && folder->used + size <= folder->limit;
	folder->used += fits ? size : 0;
	pthread_mutex_unlock(&folder->lock);
	return fits ? 0 : -EFBIG;
}

#include "symbolize/cache/cache_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/vector.h"

#define BLOCK_SIZE 4096

struct entry {
	uint64_t used_at;
	uint64_t size;
	char *name;
};

static int folder_make(const char *path, mode_t mode)
{
	_cleanup_(freep) char *parent = xstrdup(path);
	char *slash = strrchr(parent, '/');

	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno != ENOENT || !slash || slash == parent)
		return -errno;
	*slash = 0;
	return folder_make(parent, 0755) ?: mkdir(path, mode) && errno != EEXIST ? -errno : 0;
}

int cache_folder_create(const char *path, uint64_t limit, struct cache_folder **ret)
{
	_cleanup_(freep) char *absolute = NULL;
	struct stat status;
	int err = folder_make(path, 0700);

	if (err)
		return err;
	absolute = realpath(path, NULL);
	if (!absolute || lstat(path, &status))
		return -errno;
	if (!S_ISDIR(status.st_mode))
		return -ENOTDIR;
	if (status.st_uid != geteuid() || status.st_mode & 022)
		return -EPERM;
	*ret = NEW(struct cache_folder);
	**ret = (struct cache_folder){ .fd = open(absolute, O_PATH | O_NOFOLLOW | O_CLOEXEC),
				       .limit = limit,
				       .lock = PTHREAD_MUTEX_INITIALIZER };
	(*ret)->path = TAKE_PTR(absolute);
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

int cache_folder_open(struct cache_folder *folder, const char *name, int flags)
{
	int fd = openat(folder->fd, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);

	if (fd < 0)
		return -errno;
	futimens(fd, (struct timespec[]){ { .tv_nsec = UTIME_NOW }, { .tv_nsec = UTIME_OMIT } });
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

/* Counts the files. If they take more than @most, removes some so that this is not needed soon. */
static void folder_trim(struct cache_folder *folder, uint64_t most)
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
		vector_push(&entries,
			    (struct entry){
				    MAX(nanoseconds(status.st_atim), nanoseconds(status.st_mtim)),
				    status.st_size + BLOCK_SIZE, xstrdup(entry->d_name) });
		folder->used += vector_last(&entries)->size;
	}
	vector_sort(&entries, entry_compare);
	if (folder->used > most)
		most -= MIN(most, folder->limit / 8);
	vector_foreach(entry, &entries) {
		if (folder->used > most && unlinkat(fd, entry->name, 0) == 0)
			folder->used -= entry->size;
		free(entry->name);
	}
	vector_free(&entries);
}

bool cache_folder_make_room(struct cache_folder *folder, uint64_t size)
{
	bool fits;

	size += BLOCK_SIZE;
	if (size > folder->limit)
		return false;
	pthread_mutex_lock(&folder->lock);
	if (!folder->is_counted || folder->used + size > folder->limit)
		folder_trim(folder, folder->limit - size);
	fits = folder->is_counted && folder->used + size <= folder->limit;
	folder->used += fits ? size : 0;
	pthread_mutex_unlock(&folder->lock);
	return fits;
}

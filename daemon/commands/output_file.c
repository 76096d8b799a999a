#include "daemon/commands/output_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/common/log.h"

static char *temporary_name(void)
{
	uint64_t unique[] = { getpid(), clock_now() };

	return xasprintf(".lsprofd-%016lx", hash_bytes(unique, sizeof(unique)));
}

/* A file with no name leaves nothing behind even if lsprofd is killed. */
static int temporary_open(struct output_file *file, const char *folder)
{
	file->directory = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (file->directory < 0)
		return -errno;
	file->folder = realpath(folder, NULL);
	file->fd = openat(file->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (file->fd < 0 && errno == EOPNOTSUPP) {
		file->temporary = temporary_name();
		file->fd = openat(file->directory, file->temporary,
				  O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
	}
	return file->fd < 0 ? -errno : 0;
}

int output_file_open(struct output_file *file, const char *path, const struct account *owner)
{
	_cleanup_(freep) char *parent = xstrdup(path);
	int err;

	file->owner = owner;
	file->name = xstrdup(text_base_name(path));
	err = *file->name ? temporary_open(file, dirname(parent)) : -EISDIR;
	if (err)
		return err;
	if (owner->is_other && fchown(file->fd, owner->uid, owner->gid))
		log_line("%s will not belong to user %u: %s", path, owner->uid, error_text(-errno));
	err = io_write_all(file->fd, "", 1);
	if (!err && (ftruncate(file->fd, 0) || lseek(file->fd, 0, SEEK_SET)))
		err = -errno;
	return err;
}

bool output_file_lost_folder(const struct output_file *file)
{
	struct stat held, named;

	if (file->temporary && faccessat(file->directory, file->temporary, F_OK, 0))
		return true;
	return file->folder && fstat(file->directory, &held) == 0 &&
	       (stat(file->folder, &named) || named.st_dev != held.st_dev ||
		named.st_ino != held.st_ino);
}

/* Errors show when the folder is opened. */
static void folders_make(const char *folder)
{
	_cleanup_(freep) char *path = xasprintf("%s/", folder);

	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = 0;
		mkdir(path, 0777);
	}
}

int output_file_move(struct output_file *file, const char *folder, const char *name)
{
	_cleanup_(output_file_close) struct output_file other = OUTPUT_FILE_CLOSED;
	struct output_file old = *file;
	int err = account_impersonate(file->owner);

	other.owner = file->owner;
	other.name = xstrdup(name);
	if (!err) {
		folders_make(folder);
		err = temporary_open(&other, folder);
	}
	account_restore(file->owner);
	if (err)
		return err;
	*file = other;
	other = old;
	return 0;
}

int output_file_commit(struct output_file *file, bool replaces)
{
	_cleanup_(freep) char *link = xasprintf("/proc/self/fd/%d", file->fd);
	int directory = file->directory;

	if (fsync(file->fd))
		return -errno;
	if (!file->temporary) {
		file->temporary = temporary_name();
		if (linkat(AT_FDCWD, link, directory, file->temporary, AT_SYMLINK_FOLLOW))
			return -errno;
	}
	if (!replaces && linkat(directory, file->temporary, directory, file->name, 0) == 0)
		return 0;
	/* Some file systems have no hard links. */
	if (!replaces && errno == EEXIST)
		return -EEXIST;
	return renameat(directory, file->temporary, directory, file->name) ? -errno : 0;
}

void output_file_close(struct output_file *file)
{
	if (file->temporary)
		unlinkat(file->directory, file->temporary, 0);
	closep(&file->fd);
	closep(&file->directory);
	free(file->folder);
	free(file->name);
	free(file->temporary);
	*file = OUTPUT_FILE_CLOSED;
}

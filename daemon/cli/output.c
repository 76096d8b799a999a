#include "daemon/cli/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "base/alloc.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/log.h"

#define MAX_NAME_ATTEMPTS 1000

/* Two snapshots that start in the same second get different names. */
static char *name_choose(const struct format *format)
{
	time_t now = time(NULL);
	struct tm local;
	char stamp[32], *name;

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	name = xasprintf("lsprofd-%s%s", stamp, format->extensions[0]);
	for (int i = 2; i < MAX_NAME_ATTEMPTS && access(name, F_OK) == 0; i++) {
		free(name);
		name = xasprintf("lsprofd-%s-%d%s", stamp, i, format->extensions[0]);
	}
	return name;
}

static char *temporary_name(void)
{
	pid_t pid = getpid();

	return xasprintf(".lsprofd-%016lx", hash_bytes(&pid, sizeof(pid)));
}

/* A file with no name leaves nothing behind even if lsprofd is killed. */
static int temporary_open(struct output *output, const char *target, const struct account *owner)
{
	_cleanup_(freep) char *parent = xstrdup(target);

	output->name = xstrdup(text_base_name(target));
	if (!*output->name)
		return -EISDIR;
	output->directory = open(dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (output->directory < 0)
		return -errno;
	output->fd = openat(output->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	if (output->fd < 0 && errno == EOPNOTSUPP) {
		output->temporary = temporary_name();
		output->fd = openat(output->directory, output->temporary,
				    O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
	}
	if (output->fd < 0)
		return -errno;
	if (owner->is_other && fchown(output->fd, owner->uid, owner->gid))
		log_line("%s will not belong to user %u: %s", output->path, owner->uid,
			 error_text(-errno));

	/* A disk that is full already shows now. */
	return io_write_all(output->fd, "", 1)					  ?:
		       ftruncate(output->fd, 0) || lseek(output->fd, 0, SEEK_SET) ? -errno :
										    0;
}

/* The kernel follows a link by its own rules, which protect root from those of other users. */
static int file_open(struct output *output, const struct account *owner)
{
	_cleanup_(closep) int existing = open(output->path, O_PATH | O_CLOEXEC);
	_cleanup_(freep) char *link = xasprintf("/proc/self/fd/%d", existing), *real = NULL;
	struct stat status;

	if (existing < 0)
		return errno == ENOENT ? temporary_open(output, output->path, owner) : -errno;
	if (fstat(existing, &status))
		return -errno;
	if (S_ISREG(status.st_mode) && !text_after(output->path, "/dev/std") &&
	    !text_after(output->path, "/dev/fd/") && (real = realpath(link, NULL)))
		return access(real, W_OK) ? -errno : temporary_open(output, real, owner);
	if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 7)) /* /dev/full */
		return -ENOSPC;
	output->fd = open(link, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
	return output->fd < 0 ? -errno : 0;
}

static int write_failure(const struct output *output, int err)
{
	return fail(EXIT_FAILED, "cannot write %s: %s; %s", output->path, error_text(err),
		    err == -ENOSPC || err == -EDQUOT ?
			    "free some space, or choose another file with -o" :
			    "choose another file with -o");
}

int output_open(struct output *output, const char *path, const struct format *format,
		const struct account *owner)
{
	int err;

	*output = (struct output){ format, owner, .fd = -1, .directory = -1 };
	output->is_standard = path && (text_equal(path, "-") || text_equal(path, "/dev/stdout"));
	output->is_generated = !path;
	if (output->is_standard) {
		output->path = xstrdup("standard output");
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		err = output->fd < 0 ? -errno : 0;
	} else {
		output->path = path ? xstrdup(path) : name_choose(format);
		err = file_open(output, owner);
	}
	if (err)
		return write_failure(output, err);
	if (format->flags & FORMAT_IS_FOR_BROWSERS && isatty(output->fd))
		return fail(EXIT_USAGE,
			    "%s is for a browser and would go to a terminal; add -o profile%s",
			    format->name, format->extensions[0]);
	if (format->flags & FORMAT_IS_BINARY && isatty(output->fd))
		return fail(
			EXIT_USAGE,
			"%s is binary and would go to a terminal; redirect it, or add -f folded",
			format->name);
	return 0;
}

static int stream_write(struct output *output, const struct profile *profile, struct view *view)
{
	FILE *stream = fdopen(dup(output->fd), "w");
	bool reads_sources = output->format->flags & FORMAT_READS_SOURCES;
	int err;

	if (!stream)
		return -errno;
	/* Whoever gets the output must not get files through it that they could not read. */
	err = reads_sources ? account_borrow(output->owner) : 0;
	errno = 0;
	if (!err)
		output->format->write(profile, view, stream);
	err = err ?: fflush(stream) || ferror(stream) ? -(errno ?: EIO) : 0;
	if (reads_sources)
		account_return(output->owner);
	return fclose(stream) && !err ? -errno : err;
}

static int file_commit(struct output *output)
{
	_cleanup_(freep) char *link = xasprintf("/proc/self/fd/%d", output->fd);

	if (fsync(output->fd))
		return -errno;
	if (!output->temporary) {
		output->temporary = temporary_name();
		if (linkat(AT_FDCWD, link, output->directory, output->temporary, AT_SYMLINK_FOLLOW))
			return -errno;
	}
	/* Another snapshot may have taken a made-up name meanwhile. */
	for (int i = 0; output->is_generated && i < MAX_NAME_ATTEMPTS; i++) {
		if (linkat(output->directory, output->temporary, output->directory, output->name,
			   0) == 0)
			return 0;
		if (errno != EEXIST)
			break;
		free(output->name);
		free(output->path);
		output->name = name_choose(output->format);
		output->path = xstrdup(output->name);
	}
	return renameat(output->directory, output->temporary, output->directory, output->name) ?
		       -errno :
		       0;
}

int output_write(struct output *output, const struct profile *profile, struct view view)
{
	const char *refusal =
		output->format->refuse ? output->format->refuse(profile, &view) : NULL;
	int err;

	if (refusal)
		return fail(EXIT_FAILED, "%s", refusal);
	view.terminal = terminal_of(output->fd);
	view.is_gzipped = text_ends_with(output->path, ".gz");
	err = stream_write(output, profile, &view);
	if (view.note)
		log_line("%s", view.note);
	free(view.note);
	if (!err && output->directory >= 0)
		err = file_commit(output);
	return err ? write_failure(output, err) : 0;
}

void output_deinit(struct output *output)
{
	if (!output->format)
		return;
	if (output->temporary)
		unlinkat(output->directory, output->temporary, 0);
	closep(&output->fd);
	closep(&output->directory);
	free(output->path);
	free(output->name);
	free(output->temporary);
}

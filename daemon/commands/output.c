#include "daemon/commands/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "proto/formats/gzip.h"

#define MAX_NAME_ATTEMPTS 1000

/* Where a profile is kept whose own folder has gone and cannot be made again. */
#define RESCUE_FOLDER "/tmp"

/* Two snapshots that start in the same second get different names. */
static char *name_choose(int directory, const struct format *format)
{
	time_t now = time(NULL);
	struct tm local;
	struct stat status;
	char stamp[32], *name;

	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
	name = xasprintf("lsprofd-%s%s", stamp, format->extensions[0]);
	for (int i = 2;
	     i < MAX_NAME_ATTEMPTS && fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
	     i++) {
		free(name);
		name = xasprintf("lsprofd-%s-%d%s", stamp, i, format->extensions[0]);
	}
	return name;
}

/* The descriptor that @path stands for, or -1. */
static int inherited_find(const char *path)
{
	const char *digits = text_after(path, "/dev/fd/") ?: text_after(path, "/proc/self/fd/");
	uint64_t number;

	if (text_equal(path, "-") || text_equal(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (text_equal(path, "/dev/stderr"))
		return STDERR_FILENO;
	if (text_equal(path, "/dev/stdin"))
		return STDIN_FILENO;
	return digits && text_to_u64(digits, &number) && number <= INT_MAX ? (int)number : -1;
}

/* Only an open that creates the target tells where the kernel lets a dangling link lead. */
static int dangling_open(struct output *output)
{
	_cleanup_(closep) int made =
		open(output->path, O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
	_cleanup_(freep) char *link = NULL, *real = NULL;
	struct stat status;

	if (made < 0 || fstat(made, &status))
		return -errno;
	if (!S_ISREG(status.st_mode) || status.st_size)
		return -EEXIST;
	link = xasprintf("/proc/self/fd/%d", made);
	real = realpath(link, NULL);
	if (!real || unlink(real))
		return -errno;
	return output_file_open(&output->file, real, output->owner);
}

/* The kernel resolves links, so that fs.protected_symlinks guards root against other users'. */
static int path_open(struct output *output)
{
	_cleanup_(closep) int existing = open(output->path, O_PATH | O_CLOEXEC);
	_cleanup_(freep) char *link = NULL, *real = NULL;
	struct stat status;

	if (existing < 0 && errno == ENOENT)
		return lstat(output->path, &status) == 0 ?
			       dangling_open(output) :
			       output_file_open(&output->file, output->path, output->owner);
	if (existing < 0 || fstat(existing, &status))
		return -errno;
	link = xasprintf("/proc/self/fd/%d", existing);
	if (S_ISREG(status.st_mode) && output->inherited < 0 && (real = realpath(link, NULL)))
		return access(real, W_OK) ? -errno :
					    output_file_open(&output->file, real, output->owner);
	if (S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 7)) /* /dev/full */
		return -ENOSPC;
	output->stream = open(link, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
	return output->stream < 0 ? -errno : 0;
}

static int write_failure(const struct output *output, int err)
{
	return fail(EXIT_FAILED, "cannot write %s: %s; %s%s", output->path, error_text(err),
		    err == -ENOSPC || err == -EDQUOT ? "free some space, or " : "", output->remedy);
}

static int target_open(struct output *output, const char *path, const struct format *format,
		       const struct account *owner, const char *remedy)
{
	int err;

	*output = (struct output){ .format = format,
				   .owner = owner,
				   .remedy = remedy,
				   .file = OUTPUT_FILE_CLOSED,
				   .stream = -1,
				   .inherited = path ? inherited_find(path) : -1,
				   .is_generated = !path };
	output->is_standard = output->inherited == STDOUT_FILENO;
	if (output->is_standard) {
		output->path = xstrdup("standard output");
		output->stream = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		err = output->stream < 0 ? -errno : 0;
	} else {
		output->path = path ? xstrdup(path) : name_choose(AT_FDCWD, format);
		err = path_open(output);
	}
	output->is_gzipped = format_wants_gzip(format, output->path);
	/* A command that inherited the pipe would keep its reader waiting. */
	if (!err && output->inherited > STDERR_FILENO)
		fcntl(output->inherited, F_SETFD, FD_CLOEXEC);
	if (err)
		return write_failure(output, err);
	if (format->flags & FORMAT_IS_FOR_BROWSERS && isatty(output->stream))
		return fail(EXIT_USAGE,
			    "%s is for a browser and would go to a terminal; add -o profile%s",
			    format->name, format->extensions[0]);
	if (format->flags & FORMAT_IS_BINARY && isatty(output->stream))
		return fail(
			EXIT_USAGE,
			"%s is binary and would go to a terminal; redirect it, or add -f folded",
			format->name);
	return 0;
}

int output_open(struct output *output, const char *path, const struct format *format,
		const struct account *owner)
{
	return target_open(output, path, format, owner, "choose another file with -o");
}

int output_open_here(struct output *output, const struct format *format,
		     const struct account *owner)
{
	return target_open(output, NULL, format, owner, "start lsprofd in another folder");
}

static void format_write(const struct output *output, const struct profile *profile,
			 struct view *view, FILE *out)
{
	_cleanup_(fclosep) FILE *zipped = output->is_gzipped ? gzip_open(out) : NULL;

	output->format->write(profile, view, zipped ?: out);
}

static int descriptor_write(const struct output *output, int fd, const struct profile *profile,
			    struct view *view)
{
	FILE *stream = fdopen(dup(fd), "w");
	bool reads_sources = output->format->flags & FORMAT_READS_SOURCES;
	int err;

	if (!stream)
		return -errno;
	/* Whoever gets the output must not get files through it that they could not read. */
	err = reads_sources ? account_impersonate(output->owner) : 0;
	errno = 0;
	if (!err)
		format_write(output, profile, view, stream);
	err = err ?: fflush(stream) || ferror(stream) ? -(errno ?: EIO) : 0;
	if (reads_sources)
		account_restore(output->owner);
	return fclose(stream) && !err ? -errno : err;
}

/* A build often removes the folder of its products, and may or may not make it again. */
static int folder_recover(struct output *output)
{
	struct output_file *file = &output->file;
	_cleanup_(freep) char *name = NULL;
	int err = file->folder ? output_file_move(file, file->folder, file->name) : -ENOENT;

	if (!err)
		return 0;
	name = name_choose(AT_FDCWD, output->format);
	if (output_file_move(file, RESCUE_FOLDER, name))
		return err;
	log_line(
		"the folder of %s has been removed or replaced, and cannot be written: %s; the profile goes to " RESCUE_FOLDER,
		output->path, error_text(err));
	output->is_generated = true;
	output->is_gzipped = format_wants_gzip(output->format, name);
	free(output->path);
	output->path = xasprintf(RESCUE_FOLDER "/%s", name);
	return 0;
}

/* Another snapshot may have taken a generated name meanwhile. */
static int file_commit(struct output *output)
{
	struct output_file *file = &output->file;
	int err = output_file_commit(file, !output->is_generated);

	for (int i = 0; output->is_generated && err == -EEXIST && i < MAX_NAME_ATTEMPTS; i++) {
		_cleanup_(freep) char *taken = output->path;

		free(file->name);
		file->name = name_choose(file->directory, output->format);
		output->path = xasprintf("%.*s%s", (int)(text_base_name(taken) - taken), taken,
					 file->name);
		err = output_file_commit(file, false);
	}
	return err;
}

/* Standard output stays open on /dev/null, so that no other file gets its number. */
static void stream_close(struct output *output)
{
	_cleanup_(closep) int null =
		output->is_standard ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;

	closep(&output->stream);
	if (null >= 0)
		dup2(null, STDOUT_FILENO);
	else if (output->inherited > STDERR_FILENO)
		closep(&output->inherited);
}

int output_write(struct output *output, const struct profile *profile, struct view view)
{
	const char *refusal =
		output->format->refuse ? output->format->refuse(profile, &view) : NULL;
	bool is_file = output->stream < 0;
	int err = 0;

	if (refusal) {
		stream_close(output);
		return fail(EXIT_FAILED, "%s", refusal);
	}
	if (is_file && output_file_lost_folder(&output->file))
		err = folder_recover(output);
	view.terminal = terminal_of(is_file ? output->file.fd : output->stream);
	if (!err)
		err = descriptor_write(output, is_file ? output->file.fd : output->stream, profile,
				       &view);
	if (view.note)
		log_line("%s", view.note);
	free(view.note);
	if (!err && is_file)
		err = file_commit(output);
	/* An open file would keep its file system busy while a command runs on. */
	output_file_close(&output->file);
	stream_close(output);
	return err ? write_failure(output, err) : 0;
}

void output_deinit(struct output *output)
{
	if (!output->format)
		return;
	output_file_close(&output->file);
	closep(&output->stream);
	free(output->path);
}

#include "proto/sources.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_COMPONENTS 64

static const char not_found[] = "not found";

static bool is_within(const char *path, const struct string_vector *folders)
{
	vector_foreach(folder, folders) {
		const char *rest = text_after(path, *folder);

		if (rest && (*rest == '/' || text_ends_with(*folder, "/")))
			return true;
	}
	return false;
}

/* Reading such a file can block, or take away what it gives. */
static bool is_made_by_kernel(int fd)
{
	static const unsigned long kinds[] = { PROC_SUPER_MAGIC, SYSFS_MAGIC, DEBUGFS_MAGIC,
					       TRACEFS_MAGIC };
	struct statfs system;

	if (fstatfs(fd, &system))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if ((unsigned long)system.f_type == kinds[i])
			return true;
	return false;
}

/* Nothing is opened for reading until it is known to be a plain file. */
static const char *candidate_read(const char *path, const struct string_vector *folders,
				  struct source *source)
{
	_cleanup_(closep) int fd = open(path, O_PATH | O_CLOEXEC);
	_cleanup_(freep) char *link = NULL, *real = NULL;
	struct stat status;

	if (fd < 0 || fstat(fd, &status))
		return errno == EACCES ? "no permission" : not_found;
	if (!S_ISREG(status.st_mode) || !status.st_size || is_made_by_kernel(fd))
		return "not a source file";
	link = xasprintf("/proc/self/fd/%d", fd);
	real = realpath(link, NULL);
	if (!real || !(status.st_mode & S_IROTH || is_within(real, folders)))
		return "private, and not under --source-dir";
	if ((size_t)status.st_size > SOURCE_MAX_SIZE)
		return "larger than 16 MiB";
	if (io_read_file(link, SOURCE_MAX_SIZE, &source->text))
		return "no permission";
	if (strlen(buffer_string(&source->text)) < source->text.count)
		return "not text";
	source->path = TAKE_PTR(real);
	source->modified = status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec;
	return NULL;
}

static const char *folders_search(const char *path, const struct string_vector *folders,
				  struct source *source)
{
	const char *why = not_found, *rest = path;

	for (size_t i = 0; rest && i < MAX_COMPONENTS; i++, rest = strchr(rest, '/')) {
		rest += strspn(rest, "/");
		vector_foreach(folder, folders) {
			_cleanup_(freep) char *candidate = xasprintf("%s/%s", *folder, rest);
			const char *trouble = candidate_read(candidate, folders, source);

			if (!trouble) {
				source->is_guess = !text_equal(source->path, path);
				return NULL;
			}
			why = why == not_found ? trouble : why;
		}
	}
	return why;
}

const char *source_find(const char *path, const struct string_vector *folders, struct source *ret)
{
	/* A project's file may be called as one of the system's headers is. */
	bool is_system = text_after(path, "/usr/include/") || text_after(path, "/usr/lib/");
	const char *there = not_found, *elsewhere;

	*ret = (struct source){};
	if (is_system && !(there = candidate_read(path, folders, ret)))
		return NULL;
	elsewhere = folders_search(path, folders, ret);
	if (elsewhere && !is_system) {
		there = candidate_read(path, folders, ret);
		ret->is_guess = *path != '/';
	}
	return !elsewhere || !there ? NULL : elsewhere == not_found ? there : elsewhere;
}

void source_deinit(struct source *source)
{
	free(source->path);
	vector_free(&source->text);
}

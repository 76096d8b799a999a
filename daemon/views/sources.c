#include "daemon/views/sources.h"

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

static bool is_named_as_code(const char *path)
{
	static const char extensions[] =
		" c h cc cpp cxx c++ hh hpp hxx h++ tcc ipp inl inc def cu y l s S asm go rs zig d nim"
		" swift m mm ml hs f f90 adb pas java kt scala cs js mjs cjs jsx ts tsx py pyx rb"
		" php phtml lua pl pm t erl hrl ex exs fs vb ";
	const char *dot = strrchr(text_base_name(path), '.');
	_cleanup_(freep) char *word = xasprintf(" %s ", dot ? dot + 1 : "");

	return strstr(extensions, word);
}

/* A closed folder, such as a home, may guard readable secrets. Only code is taken from it. */
static bool is_private(const char *real, mode_t mode)
{
	_cleanup_(freep) char *folder = xstrdup(real);
	struct stat status;

	if (!(mode & S_IROTH))
		return true;
	for (char *slash; (slash = strrchr(folder, '/')) && slash > folder;) {
		*slash = 0;
		if (stat(folder, &status) || !(status.st_mode & S_IXOTH))
			return !is_named_as_code(real);
	}
	return false;
}

/* Reading a file of /proc, /sys and the like can block, or consume what it returns. */
static bool is_on_pseudo_fs(int fd)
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
	if (!S_ISREG(status.st_mode) || !status.st_size || is_on_pseudo_fs(fd))
		return "not a source file";
	link = xasprintf("/proc/self/fd/%d", fd);
	real = realpath(link, NULL);
	if (!real || (!is_within(real, folders) && is_private(real, status.st_mode)))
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

/* Returns whether @path is the source. @why keeps the first reason other than "not found". */
static bool candidate_try(const struct source_search *search, const char *path,
			  struct source *source, const char **why)
{
	const char *trouble = candidate_read(path, search->folders, source);

	if (!trouble) {
		source->is_guess = *path != '/' || (path != search->path &&
						    !text_equal(source->path, search->path));
		trouble = search->check(source, search->context);
	}
	if (!trouble)
		return true;
	source_deinit(source);
	*why = *why == not_found ? trouble : *why;
	return false;
}

const char *source_find(const struct source_search *search, struct source *ret)
{
	const char *path = search->path, *rest = path, *why = not_found;
	/* A project's file may have the same base name as a system header. */
	bool is_system = text_after(path, "/usr/include/") || text_after(path, "/usr/lib/");
	bool has_tried_path = false;

	*ret = (struct source){};
	for (size_t i = 0; i < MAX_COMPONENTS && (!i || (rest = strchr(rest, '/'))); i++) {
		rest += strspn(rest, "/");
		/* A base name alone says less than the file in its own place. */
		if (!has_tried_path && *path == '/' && (is_system || !strchr(rest, '/'))) {
			has_tried_path = true;
			if (candidate_try(search, path, ret, &why))
				return NULL;
		}
		vector_foreach(folder, search->folders) {
			_cleanup_(freep) char *candidate = xasprintf("%s/%s", *folder, rest);

			if (candidate_try(search, candidate, ret, &why))
				return NULL;
		}
	}
	return !has_tried_path && candidate_try(search, path, ret, &why) ? NULL : why;
}

void source_deinit(struct source *source)
{
	free(source->path);
	free(source->text.items);
	memset(source, 0, sizeof(*source));
}

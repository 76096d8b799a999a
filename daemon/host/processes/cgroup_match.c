#include "daemon/host/processes/cgroup_match.h"

#include <fnmatch.h>
#include <limits.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/labels/facts.h"

/* As much of an id as `docker ps` shows. */
#define SHORT_ID_LENGTH 12

/* A line of /proc/self/cgroup is ID:CONTROLLERS:PATH, and a mount's options name its controllers.
 */
static uint64_t hierarchy_of(const struct mntent *mount)
{
	_cleanup_(vector_freep) struct buffer text = {};

	if (text_equal(mount->mnt_type, "cgroup2"))
		return 0;
	io_read_file("/proc/self/cgroup", 64 * KIB, &text);
	for (char *rest = buffer_string(&text), *line; (line = strsep(&rest, "\n"));) {
		const char *id = strsep(&line, ":"), *controller = strsep(&line, ",:");

		if (controller && *controller && hasmntopt(mount, controller))
			return strtoull(id, NULL, 10);
	}
	return UINT64_MAX;
}

static bool pattern_add(struct cgroup_patterns *patterns, const struct mntent *mount,
			const char *below)
{
	_cleanup_(freep) char *directory = xasprintf("%s/%s", mount->mnt_dir, below);
	struct stat status;

	if (stat(mount->mnt_dir, &status))
		return false;
	vector_push(patterns,
		    (struct cgroup_pattern){ hierarchy_of(mount), status.st_ino, xstrdup(below) });
	return stat(directory, &status) == 0 && S_ISDIR(status.st_mode);
}

/* With @as_directory, for the mount that @path lies in; else for all. */
static bool mounts_try(struct cgroup_patterns *patterns, const char *path, bool as_directory)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[2 * PATH_MAX];
	struct mntent mount;
	bool exists = false;

	while (mounts && getmntent_r(mounts, &mount, line, sizeof(line))) {
		const char *below = as_directory ? text_after(path, mount.mnt_dir) : path;

		if (text_after(mount.mnt_type, "cgroup") && below &&
		    (!as_directory || !*below || *below == '/'))
			exists |= pattern_add(patterns, &mount, below);
	}
	if (mounts)
		endmntent(mounts);
	return exists;
}

bool cgroup_patterns_add(struct cgroup_patterns *patterns, const char *path)
{
	_cleanup_(freep) char *real = realpath(path, NULL);
	size_t before = patterns->count;
	bool exists = mounts_try(patterns, real ?: path, true);

	return patterns->count > before ? exists : mounts_try(patterns, path, false);
}

void cgroup_patterns_deinit(struct cgroup_patterns *patterns)
{
	vector_foreach(pattern, patterns)
		free(pattern->below);
	vector_free(patterns);
}

static bool continues_with(const struct cgroup_path *path, size_t level, const char *below)
{
	for (;; level++) {
		below += strspn(below, "/");
		if (!*below)
			return true;
		if (level >= path->levels.count)
			return false;
		below = text_after(below, path->levels.items[level].text);
		if (!below || (*below && *below != '/'))
			return false;
	}
}

bool cgroup_patterns_match(const struct cgroup_patterns *patterns, const struct cgroup_set *set)
{
	vector_foreach(pattern, patterns)
		vector_foreach(path, &set->paths)
			for (size_t i = 0;
			     path->hierarchy == pattern->hierarchy && i < path->levels.count; i++)
				if (path->levels.items[i].inode == pattern->mount_inode &&
				    continues_with(path, i + 1, pattern->below))
					return true;
	return false;
}

bool cgroup_units_match(const struct string_vector *globs, const struct cgroup_set *set)
{
	vector_foreach(path, &set->paths)
		vector_foreach(level, &path->levels)
			if (strchr(level->text, '.') && fact_matches(FACT_UNIT, level->text, globs))
				return true;
	return false;
}

bool cgroup_pods_match(const struct string_vector *globs, const struct cgroup_set *set)
{
	const struct container *container = &set->container;
	_cleanup_(freep) char *qualified = NULL;

	if (!container->pod)
		return false;
	qualified = xasprintf("%s/%s", container->namespace ?: "", container->pod);
	vector_foreach(glob, globs)
		if (!fnmatch(*glob, strchr(*glob, '/') ? qualified : container->pod, 0))
			return true;
	return false;
}

bool cgroup_containers_match(const struct string_vector *globs, const struct cgroup_set *set)
{
	vector_foreach(glob, globs)
		if (strlen(*glob) >= SHORT_ID_LENGTH && text_after(set->container_id, *glob))
			return true;
	return fact_matches(FACT_CONTAINER, set->container.name, globs);
}

/*
 * Finds the name of a rootless container in its owner's home. The owner writes those files, so a
 * sandboxed child parses each, and nothing comes of them but a plain name and an image.
 */
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/inspect/container_files.h"
#include "daemon/inspect/opener_child.h"
#include "symbolize/sandbox/sandbox.h"

#define PARSER_MEMORY (256 * MIB)
#define MAX_NERDCTL_ENTRIES 4096

/* What Docker, Podman and nerdctl allow. With a slash, a name could pass for a pod's service. */
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum file_kind {
	DOCKER_SETTINGS, /* gives the data-root as the name */
	DOCKER_CONTAINER,
	PODMAN_LIST,
};

struct search {
	int root;
	uint32_t owner;
	const char *id;
	char *home;
	int entries_left; /* of folders */
};

static char *home_find(int root, uint32_t user)
{
	int fd = owned_file_open(root, "/etc/passwd", S_IFREG, 0);
	_cleanup_(fclosep) FILE *users = fd < 0 ? NULL : fdopen(fd, "r");

	for (const struct passwd *entry; users && (entry = fgetpwent(users));)
		if (entry->pw_uid == user)
			return xstrdup(entry->pw_dir);
	return NULL;
}

static _Noreturn void parser_run(struct buffer *text, enum file_kind kind, const char *id, int out)
{
	scmp_filter_ctx filter = sandbox_filter_create();
	struct user_container answer = {};
	struct container container = {};
	json_t *file;

	dup2(out, STDIN_FILENO);
	closefrom(STDERR_FILENO + 1);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	json_object_seed(0);
	if (!filter || sandbox_enter(filter, PARSER_MEMORY))
		_exit(1);
	file = container_file_parse(text);
	if (kind == DOCKER_SETTINGS)
		container.name = (char *)docker_data_root(file);
	else if (kind == DOCKER_CONTAINER)
		docker_file_read(file, &container);
	else
		podman_list_read(file, id, &container);
	snprintf(answer.name, sizeof(answer.name), "%s", container.name ?: "");
	snprintf(answer.image, sizeof(answer.image), "%s", container.image ?: "");
	_exit(io_write_all(STDIN_FILENO, &answer, sizeof(answer)) != 0);
}

/* Takes @path. Returns whether the file gave a name. */
static bool file_ask(const struct search *search, char *path, enum file_kind kind,
		     struct user_container *ret)
{
	_cleanup_(closep) int fd = owned_file_open(search->root, path, S_IFREG, search->owner);
	_cleanup_(vector_freep) struct buffer text = {};
	int ends[2];

	free(path);
	if (fd < 0 || io_read_rest(fd, MAX_CONTAINER_FILE, &text) || pipe2(ends, O_CLOEXEC))
		return false;
	if (fork() == 0)
		parser_run(&text, kind, search->id, ends[1]);
	close(ends[1]);
	if (io_read_all(ends[0], ret, sizeof(*ret)))
		*ret = (struct user_container){};
	close(ends[0]);
	ret->name[sizeof(ret->name) - 1] = ret->image[sizeof(ret->image) - 1] = 0;
	return ret->name[0];
}

static bool podman_search(const struct search *search, struct user_container *ret)
{
	for (const char *const *driver = storage_drivers; *driver; driver++)
		for (const char *const *list = podman_lists; *list; list++)
			if (file_ask(
				    search,
				    xasprintf("%s/.local/share/containers/storage/%s-containers/%s",
					      search->home, *driver, *list),
				    PODMAN_LIST, ret))
				return true;
	return false;
}

static bool docker_search(const struct search *search, struct user_container *ret)
{
	struct user_container settings;
	_cleanup_(freep) char *folder =
		file_ask(search, xasprintf("%s/.config/docker/daemon.json", search->home),
			 DOCKER_SETTINGS, &settings) ?
			xstrdup(settings.name) :
			xasprintf("%s/.local/share/docker", search->home);

	return file_ask(search, xasprintf("%s/containers/%s/config.v2.json", folder, search->id),
			DOCKER_CONTAINER, ret);
}

/* Appends the paths of a folder's entries, each followed by @suffix and a zero byte. */
static void entries_list(struct search *search, const char *folder, const char *suffix,
			 struct buffer *paths)
{
	_cleanup_(closedirp) DIR *listing = owned_folder_open(search->root, folder, search->owner);

	for (const struct dirent *entry;
	     listing && search->entries_left-- > 0 && (entry = readdir(listing));) {
		if (entry->d_name[0] == '.')
			continue;
		buffer_printf(paths, "%s/%s%s", folder, entry->d_name, suffix);
		vector_push(paths, 0);
	}
}

#define path_foreach(path, paths)                                              \
	for (const char *(path) = (const char *)(paths)->items;                \
	     (path) && (path) < (const char *)(paths)->items + (paths)->count; \
	     (path) += strlen(path) + 1)

/* nerdctl keeps a container's id in the file nerdctl/ADDRESS/names/NAMESPACE/NAME. */
static bool nerdctl_search(struct search *search, struct user_container *ret)
{
	_cleanup_(vector_freep) struct buffer stores = {}, namespaces = {}, files = {}, id = {};
	_cleanup_(freep) char *top = xasprintf("%s/.local/share/nerdctl", search->home);

	entries_list(search, top, "/names", &stores);
	path_foreach(store, &stores) entries_list(search, store, "", &namespaces);
	path_foreach(namespace, &namespaces) entries_list(search, namespace, "", &files);
	path_foreach(file, &files)
	{
		_cleanup_(closep) int fd =
			owned_file_open(search->root, file, S_IFREG, search->owner);

		if (fd < 0 || io_read_rest(fd, 2UL * CONTAINER_ID_LENGTH, &id) ||
		    !text_equal(text_trim(buffer_string(&id)), search->id))
			continue;
		*ret = (struct user_container){};
		snprintf(ret->name, sizeof(ret->name), "%s", text_base_name(file));
		return true;
	}
	return false;
}

int user_container_find(const struct container_request *request, struct buffer *out)
{
	_cleanup_(closep) int root = container_root_open();
	_cleanup_(freep) char *home = home_find(root, request->owner);
	struct search search = { .root = root,
				 .owner = request->owner,
				 .id = request->id,
				 .home = home,
				 .entries_left = MAX_NERDCTL_ENTRIES };
	struct user_container found = {};

	if (!home || !(podman_search(&search, &found) || docker_search(&search, &found) ||
		       nerdctl_search(&search, &found)))
		return -ENOENT;
	if (found.name[strspn(found.name, NAME_CHARACTERS)])
		return -EINVAL;
	buffer_append(out, &found, sizeof(found));
	return 0;
}

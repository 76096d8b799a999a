#include "daemon/inspect/containers.h"

#include <fnmatch.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/inspect/container_files.h"
#include "daemon/inspect/container_process.h"
#include "daemon/inspect/opener_child.h"

#define MAX_CONTAINERD_NAMESPACES 64
#define MAX_LOG_LINKS 65536
#define MAX_DOCKER_ENTRIES 256

/* Every runtime names a container's cgroup by its id: docker-ID.scope, crio-ID.scope, ID. */
bool container_id_find(const char *name, char id[CONTAINER_ID_LENGTH + 1])
{
	bool found = false;

	/* A container's monitor runs outside it. */
	if (strstr(name, "conmon"))
		return false;
	for (size_t length; *name; name += length ?: 1) {
		length = strspn(name, "0123456789abcdef");
		if (length != CONTAINER_ID_LENGTH)
			continue;
		snprintf(id, CONTAINER_ID_LENGTH + 1, "%.64s", name);
		found = true;
	}
	return found;
}

/* Returns NULL, which every json_ getter accepts, if the file is missing or is not JSON. */
static _printf_(2) json_t *json_read(int root, const char *format, ...)
{
	_cleanup_(vector_freep) struct buffer text = {};
	_cleanup_(freep) char *path = NULL;
	_cleanup_(closep) int fd = -1;
	va_list arguments;

	va_start(arguments, format);
	path = xvasprintf(format, arguments);
	va_end(arguments);
	fd = owned_file_open(root, path, S_IFREG, 0);
	if (fd < 0 || io_read_rest(fd, MAX_CONTAINER_FILE, &text))
		return NULL;
	return container_file_parse(&text);
}

static void docker_folder_search(int root, const char *folder, const char *id,
				 struct container *ret)
{
	json_auto_t *file = json_read(root, "%s/containers/%s/config.v2.json", folder, id);

	docker_file_read(file, ret);
}

/* With userns-remap, Docker keeps everything in a folder that is named UID.GID. */
static void docker_remapped_search(int root, const char *folder, const char *id,
				   struct container *ret)
{
	_cleanup_(closedirp) DIR *listing = owned_folder_open(root, folder, 0);
	const struct dirent *entry;

	for (int n = 0;
	     listing && !ret->name && n < MAX_DOCKER_ENTRIES && (entry = readdir(listing)); n++) {
		_cleanup_(freep) char *remapped = xasprintf("%s/%s", folder, entry->d_name);

		if (!fnmatch("[0-9]*.[0-9]*", entry->d_name, 0))
			docker_folder_search(root, remapped, id, ret);
	}
}

static void docker_look_up(int root, const char *id, struct container *ret)
{
	json_auto_t *settings = json_read(root, "/etc/docker/daemon.json");
	const char *const folders[] = { docker_data_root(settings) ?: "/var/lib/docker",
					"/var/snap/docker/common/var-lib-docker" };

	for (size_t i = 0; i < ARRAY_SIZE(folders) && !ret->name; i++) {
		docker_folder_search(root, folders[i], id, ret);
		if (!ret->name)
			docker_remapped_search(root, folders[i], id, ret);
	}
}

static void containerd_look_up(int root, const char *id, struct container *ret)
{
	static const char *const folders[] = { "/run", "/run/k3s", "/run/k0s",
					       "/var/snap/microk8s/common/run" };

	for (size_t i = 0; i < ARRAY_SIZE(folders) && !ret->name; i++) {
		_cleanup_(freep) char *tasks =
			xasprintf("%s/containerd/io.containerd.runtime.v2.task", folders[i]);
		_cleanup_(closedirp) DIR *listing = owned_folder_open(root, tasks, 0);
		const struct dirent *entry;

		for (int n = 0; listing && !ret->name && n < MAX_CONTAINERD_NAMESPACES &&
				(entry = readdir(listing));
		     n++) {
			json_auto_t *bundle =
				json_read(root, "%s/%s/%s/config.json", tasks, entry->d_name, id);

			annotations_read(json_object_get(bundle, "annotations"), ret);
		}
	}
}

static void crio_look_up(int root, const char *id, struct container *ret)
{
	for (size_t i = 0; storage_drivers[i] && !ret->name; i++) {
		json_auto_t *bundle = json_read(
			root, "/run/containers/storage/%s-containers/%s/userdata/config.json",
			storage_drivers[i], id);

		annotations_read(json_object_get(bundle, "annotations"), ret);
	}
}

/* The kubelet names a link POD_NAMESPACE_CONTAINER-ID.log, whatever the runtime. */
static void kubelet_look_up(int root, const char *id, struct container *ret)
{
	_cleanup_(closedirp) DIR *listing = owned_folder_open(root, "/var/log/containers", 0);
	_cleanup_(freep) char *suffix = xasprintf("-%s.log", id);
	struct dirent *entry;

	for (int n = 0; listing && !ret->name && n < MAX_LOG_LINKS && (entry = readdir(listing));
	     n++) {
		char *rest = entry->d_name;
		const char *pod, *namespace;

		if (!text_ends_with(rest, suffix))
			continue;
		rest[strlen(rest) - strlen(suffix)] = 0;
		pod = strsep(&rest, "_");
		namespace = strsep(&rest, "_");
		field_fill(&ret->name, rest);
		field_fill(&ret->pod, ret->name ? pod : NULL);
		field_fill(&ret->namespace, ret->name ? namespace : NULL);
	}
}

static void podman_look_up(int root, const char *id, struct container *ret)
{
	for (const char *const *driver = storage_drivers; *driver && !ret->name; driver++) {
		for (const char *const *name = podman_lists; *name; name++) {
			json_auto_t *list =
				json_read(root, "/var/lib/containers/storage/%s-containers/%s",
					  *driver, *name);

			podman_list_read(list, id, ret);
		}
	}
}

static void rootless_look_up(struct opener *opener, const struct container_query *query,
			     struct container *ret)
{
	struct container_request request = { .owner = container_owner(query->pid, query->id) };
	struct user_container found;

	memcpy(request.id, query->id, sizeof(request.id));
	if (!request.owner || (query->session_user && query->session_user != request.owner) ||
	    opener_find_container(opener, &request, &found))
		return;
	field_fill(&ret->name, found.name);
	field_fill(&ret->image, found.image);
	ret->owner = xasprintf("%u", request.owner);
}

bool container_look_up(struct opener *opener, const struct container_query *query,
		       struct container *ret)
{
	/* CRI-O shares Podman's list, where its containers have long made-up names. */
	static void (*const sources[])(int, const char *, struct container *) = {
		docker_look_up, containerd_look_up, crio_look_up, kubelet_look_up, podman_look_up
	};
	_cleanup_(closep) int root = container_root_open();

	/* A user can give a cgroup in their own session the id of any of root's containers. */
	for (size_t i = 0; i < ARRAY_SIZE(sources) && !ret->name && !query->session_user; i++)
		sources[i](root, query->id, ret);
	if (!ret->name)
		rootless_look_up(opener, query, ret);
	if (ret->name)
		ret->service = ret->namespace ? xasprintf("%s/%s", ret->namespace, ret->name) :
						xstrdup(ret->name);
	return ret->name;
}

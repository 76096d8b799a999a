#include "daemon/inspect/containers.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "daemon/common/json.h"
#include "daemon/inspect/opener_child.h"

#define MAX_JSON_SIZE (2 * MIB)
#define MAX_NAME 512
#define MAX_CONTAINERD_NAMESPACES 64
#define MAX_LOG_LINKS 65536

/* What Docker and CRI-O call the container that holds a pod's namespaces. */
#define SANDBOX_NAME "POD"

/* The storage drivers of CRI-O and Podman. */
static const char *const storage_drivers[] = { "overlay", "btrfs", "zfs", "vfs" };

void container_deinit(struct container *container)
{
	free(container->name);
	free(container->namespace);
	free(container->pod);
	free(container->image);
	free(container->service);
	*container = (struct container){};
}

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

int container_root_open(void)
{
	int root = root_open(1);

	return root < 0 ? root_open(0) : root;
}

static int root_owned_open(int root, const char *path, mode_t type)
{
	_cleanup_(closep) int fd = open_in_root(root, path, 0, 0);
	_cleanup_(freep) char *link = xasprintf("/proc/self/fd/%d", fd);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || (status.st_mode & S_IFMT) != type || status.st_uid ||
	    status.st_mode & S_IWOTH)
		return -1;
	return open(link, O_RDONLY | O_CLOEXEC);
}

static DIR *listing_open(int root, const char *path)
{
	int fd = root_owned_open(root, path, S_IFDIR);

	return fd < 0 ? NULL : fdopendir(fd);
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
	fd = root_owned_open(root, path, S_IFREG);
	if (fd < 0 || io_read_rest(fd, MAX_JSON_SIZE, &text))
		return NULL;
	/* Limits in a runtime's file may be 2^64 - 1. */
	return json_loadb(buffer_string(&text), text.count,
			  JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

static const char *member(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* Sets a field only if it is still empty. */
static void field_fill(char **field, const char *text)
{
	if (!*field && text && *text)
		*field = xasprintf("%.*s", MAX_NAME, text);
}

/* Docker's labels, or an OCI bundle's annotations. */
static void annotations_read(const json_t *annotations, struct container *ret)
{
	field_fill(&ret->name, member(annotations, "io.kubernetes.cri.container-name"));
	field_fill(&ret->pod, member(annotations, "io.kubernetes.cri.sandbox-name"));
	field_fill(&ret->namespace, member(annotations, "io.kubernetes.cri.sandbox-namespace"));
	field_fill(&ret->image, member(annotations, "io.kubernetes.cri.image-name"));

	field_fill(&ret->name, member(annotations, "io.kubernetes.container.name"));
	field_fill(&ret->pod, member(annotations, "io.kubernetes.pod.name"));
	field_fill(&ret->namespace, member(annotations, "io.kubernetes.pod.namespace"));
	field_fill(&ret->image, member(annotations, "io.kubernetes.cri-o.ImageName"));

	field_fill(&ret->name, ret->pod ? SANDBOX_NAME : member(annotations, "nerdctl/name"));
}

/* An orchestrator puts a new id into the container's name at each start. */
static void docker_name_read(const char *name, const json_t *labels, struct container *ret)
{
	const char *allocation = member(labels, "com.hashicorp.nomad.alloc_id");
	const char *id = allocation && *allocation ? strstr(name, allocation) : NULL;
	_cleanup_(freep) char *stable = NULL;

	field_fill(&ret->name, member(labels, "com.docker.swarm.service.name"));
	field_fill(&ret->name, member(labels, "com.amazonaws.ecs.container-name"));
	/* Nomad names it TASK-ALLOCATION, and docker compose run PROJECT-SERVICE-run-ID. */
	if (text_equal(member(labels, "com.docker.compose.oneoff") ?: "", "True") &&
	    strstr(name, "-run-"))
		id = strrchr(name, '-') + 1;
	stable = id && id > name ? xasprintf("%.*s", (int)(id - 1 - name), name) : NULL;
	field_fill(&ret->name, stable ?: name);
}

static void docker_look_up(int root, const char *id, struct container *ret)
{
	json_auto_t *settings = json_read(root, "/etc/docker/daemon.json");
	const char *const folders[] = { member(settings, "data-root") ?: "/var/lib/docker",
					"/var/snap/docker/common/var-lib-docker" };

	for (size_t i = 0; i < ARRAY_SIZE(folders) && !ret->name; i++) {
		json_auto_t *file =
			json_read(root, "%s/containers/%s/config.v2.json", folders[i], id);
		const json_t *config = json_object_get(file, "Config");
		const json_t *labels = json_object_get(config, "Labels");

		annotations_read(labels, ret);
		docker_name_read(text_base_name(member(file, "Name") ?: ""), labels, ret);
		field_fill(&ret->image, member(config, "Image"));
	}
}

static void containerd_look_up(int root, const char *id, struct container *ret)
{
	static const char *const folders[] = { "/run", "/run/k3s", "/run/k0s",
					       "/var/snap/microk8s/common/run" };

	for (size_t i = 0; i < ARRAY_SIZE(folders) && !ret->name; i++) {
		_cleanup_(freep) char *tasks =
			xasprintf("%s/containerd/io.containerd.runtime.v2.task", folders[i]);
		_cleanup_(closedirp) DIR *listing = listing_open(root, tasks);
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
	for (size_t i = 0; i < ARRAY_SIZE(storage_drivers) && !ret->name; i++) {
		json_auto_t *bundle = json_read(
			root, "/run/containers/storage/%s-containers/%s/userdata/config.json",
			storage_drivers[i], id);

		annotations_read(json_object_get(bundle, "annotations"), ret);
	}
}

/* The kubelet names a link POD_NAMESPACE_CONTAINER-ID.log, whatever the runtime. */
static void kubelet_look_up(int root, const char *id, struct container *ret)
{
	_cleanup_(closedirp) DIR *listing = listing_open(root, "/var/log/containers");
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

static void podman_list_search(int root, const char *driver, const char *kind, const char *id,
			       struct container *ret)
{
	json_auto_t *list =
		json_read(root, "/var/lib/containers/storage/%s-containers/%s.json", driver, kind);

	for (size_t i = 0; i < json_array_size(list); i++) {
		const json_t *item = json_array_get(list, i);
		json_auto_t *metadata = NULL;

		if (!text_equal(member(item, "id") ?: "", id))
			continue;
		metadata = json_loads(member(item, "metadata") ?: "", 0, NULL);
		field_fill(&ret->name,
			   json_string_value(json_array_get(json_object_get(item, "names"), 0)));
		field_fill(&ret->image, member(metadata, "image-name"));
	}
}

/* Podman keeps a separate list of the containers that it removes when they exit. */
static void podman_look_up(int root, const char *id, struct container *ret)
{
	for (size_t i = 0; i < ARRAY_SIZE(storage_drivers) && !ret->name; i++) {
		podman_list_search(root, storage_drivers[i], "containers", id, ret);
		podman_list_search(root, storage_drivers[i], "volatile-containers", id, ret);
	}
}

bool container_look_up(int root, const char *id, struct container *ret)
{
	/* CRI-O shares Podman's list, where its containers have long made-up names. */
	static void (*const sources[])(int, const char *, struct container *) = {
		docker_look_up, containerd_look_up, crio_look_up, kubelet_look_up, podman_look_up
	};

	for (size_t i = 0; i < ARRAY_SIZE(sources) && !ret->name; i++)
		sources[i](root, id, ret);
	if (ret->name)
		ret->service = ret->namespace ? xasprintf("%s/%s", ret->namespace, ret->name) :
						xstrdup(ret->name);
	return ret->name;
}

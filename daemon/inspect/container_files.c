#include "daemon/inspect/container_files.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "daemon/inspect/opener_child.h"

/* What Docker and CRI-O call the container that holds a pod's namespaces. */
#define SANDBOX_NAME "POD"

const char *const storage_drivers[] = { "overlay", "btrfs", "zfs", "vfs", NULL };

/* Podman keeps a separate list of the containers that it removes when they exit. */
const char *const podman_lists[] = { "containers.json", "volatile-containers.json", NULL };

void container_deinit(struct container *container)
{
	free(container->name);
	free(container->namespace);
	free(container->pod);
	free(container->image);
	free(container->service);
	free(container->owner);
	*container = (struct container){};
}

int container_root_open(void)
{
	int root = root_open(1);

	return root < 0 ? root_open(0) : root;
}

int owned_file_open(int root, const char *path, mode_t type, uint32_t owner)
{
	_cleanup_(closep) int fd = open_in_root(root, path, 0, 0);
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || (status.st_mode & S_IFMT) != type ||
	    status.st_uid != owner || status.st_mode & S_IWOTH || !file_system_is_plain(fd))
		return -1;
	return descriptor_reopen(fd);
}

DIR *owned_folder_open(int root, const char *path, uint32_t owner)
{
	int fd = owned_file_open(root, path, S_IFDIR, owner);

	return fd < 0 ? NULL : fdopendir(fd);
}

/* Limits in a runtime's file may be 2^64 - 1. */
json_t *container_file_parse(struct buffer *text)
{
	return json_loadb(buffer_string(text), text->count,
			  JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

static const char *member(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

void field_fill(char **field, const char *text)
{
	if (!*field && text && *text)
		*field = xasprintf("%.*s", MAX_CONTAINER_NAME, text);
}

void annotations_read(const json_t *annotations, struct container *ret)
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

const char *docker_data_root(const json_t *settings)
{
	return member(settings, "data-root");
}

void docker_file_read(const json_t *file, struct container *ret)
{
	const json_t *config = json_object_get(file, "Config");
	const json_t *labels = json_object_get(config, "Labels");

	annotations_read(labels, ret);
	docker_name_read(text_base_name(member(file, "Name") ?: ""), labels, ret);
	field_fill(&ret->image, member(config, "Image"));
}

void podman_list_read(const json_t *list, const char *id, struct container *ret)
{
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

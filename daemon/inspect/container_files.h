/* The files in which runtimes keep the names of containers. A json_t may be NULL. */
#pragma once

#include <dirent.h>
#include <jansson.h>
#include <sys/types.h>

#include "base/vector.h"

#define MAX_CONTAINER_FILE (2 * MIB)

/* A field is NULL if it is unknown. */
struct container {
	char *name;
	char *namespace; /* Kubernetes only, as is @pod */
	char *pod;
	char *image;
	char *service;
	char *owner; /* of a rootless one, as a user id */
};

/* The storage drivers of CRI-O and Podman, and the files of Podman's lists. Each ends with NULL. */
extern const char *const storage_drivers[];
extern const char *const podman_lists[];

void container_deinit(struct container *container);

/* Returns an O_PATH descriptor of the node's root, which in a container is not this process's. */
int container_root_open(void);

/* Each opens only what belongs to @owner and is not writable by all. They fail with -1 and NULL. */
int owned_file_open(int root, const char *path, mode_t type, uint32_t owner);
DIR *owned_folder_open(int root, const char *path, uint32_t owner);

json_t *container_file_parse(struct buffer *text);

/* Sets a field only if it is still empty, as do the functions below. */
void field_fill(char **field, const char *text);

/* Docker's labels, or an OCI bundle's annotations. */
void annotations_read(const json_t *annotations, struct container *ret);

/* Docker's config.v2.json. */
void docker_file_read(const json_t *file, struct container *ret);
void podman_list_read(const json_t *list, const char *id, struct container *ret);

/* The folder that Docker's daemon.json names, or NULL. */
const char *docker_data_root(const json_t *settings);

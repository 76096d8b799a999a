/* Finds what a container is called, in the files that its runtime keeps on the node. */
#pragma once

#include <stdbool.h>

#define CONTAINER_ID_LENGTH 64

/* A field is NULL if it is unknown. */
struct container {
	char *name;
	char *namespace; /* Kubernetes only, as is @pod */
	char *pod;
	char *image;
	char *service;
};

/* Copies the last id in a cgroup's name or path to @id. Returns whether there is one. */
bool container_id_find(const char *name, char id[CONTAINER_ID_LENGTH + 1]);

/* Returns an O_PATH descriptor of the node's root, which in a container is not this process's. */
int container_root_open(void);

/* Fills in *@ret, which starts zeroed, from files that root owns. May block. */
bool container_look_up(int root, const char *id, struct container *ret);

void container_deinit(struct container *container);

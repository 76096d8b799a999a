/*
 * An open file makes umount fail. So a file on a mount that can go is kept open only while a
 * process that was sampled in it lives, and keeps that mount busy anyway. A pidfd tells of each
 * exit at once, which perf's records do not.
 */
#pragma once

#include "daemon/host/files/descriptors.h"
#include "daemon/host/files/file.h"

struct mount_users {
	struct hashmap by_pid;
	VECTOR(struct file *) files; /* those whose descriptor keeps a mount busy */
	int exits;		     /* an epoll descriptor, which can be read after an exit */
	struct descriptors *descriptors;
};

int mount_users_init(struct mount_users *users, struct descriptors *descriptors);
void mount_users_deinit(struct mount_users *users);

/* For a file that has just got a descriptor that keeps a mount busy. */
void mount_users_add_file(struct mount_users *users, struct file *file);

/* Says that a process has been sampled in @file. */
void mount_users_note(struct mount_users *users, struct file *file, uint32_t pid);

/* Watches a process that has other descriptors than files'. Returns false if it cannot. */
bool mount_users_watch(struct mount_users *users, uint32_t pid);

/* Whether a process that is watched has neither exited nor run another program. */
bool mount_users_include(const struct mount_users *users, uint32_t pid);

/* Says that a process no longer maps its files, as after exec. */
void mount_users_forget(struct mount_users *users, uint32_t pid);

/* Takes note of exits, and of files that have been closed. Call it at each turn. */
void mount_users_update(struct mount_users *users);

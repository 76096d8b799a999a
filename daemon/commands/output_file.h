/*
 * A regular file that appears whole or not at all, and that only its owner may read. Each function
 * returns a negative errno on failure.
 */
#pragma once

#include "daemon/commands/account.h"

struct output_file {
	const struct account *owner;
	int fd;
	int directory;
	char *folder;	 /* the directory's absolute path when the file was opened, or NULL */
	char *name;	 /* in the directory */
	char *temporary; /* its name until the commit; NULL with O_TMPFILE */
};

#define OUTPUT_FILE_CLOSED ((struct output_file){ .fd = -1, .directory = -1 })

/* @file starts closed. A trial write finds a full disk before sampling begins. */
int output_file_open(struct output_file *file, const char *path, const struct account *owner);

/* Whether the folder has been removed, replaced or cleared out since the file was opened. */
bool output_file_lost_folder(const struct output_file *file);

/*
 * Opens the file anew in @folder, which is made if it is missing. That takes only the owner's
 * rights, since a command of the owner's may have put a link in the path. A failure changes
 * nothing.
 */
int output_file_move(struct output_file *file, const char *folder, const char *name);

/* Gives the file its name. Without @replaces, it returns -EEXIST if the name is taken. */
int output_file_commit(struct output_file *file, bool replaces);

/* Leaves nothing behind of a file that was not committed. */
void output_file_close(struct output_file *file);

/* The user who runs a command and owns the output. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct account {
	bool is_other; /* than the one that lsprofd runs as; only then is the rest set */
	uid_t uid;
	gid_t gid;
	char *name; /* these two are NULL for an id with no entry */
	char *home;
};

/* @name may be a number; with NULL it is whoever called sudo. Returns -ENOENT for no such user. */
int account_find(const char *name, struct account *ret);
void account_deinit(struct account *account);

/* Takes on the account's ids, groups and environment for good. */
int account_become(const struct account *account);

/* Until it is returned, this thread opens files as the account would. Its groups stay. */
int account_borrow(const struct account *account);
void account_return(const struct account *account);

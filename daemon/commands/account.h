/* The user who runs a command and owns the output. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct account {
	bool is_other; /* not the user that lsprofd runs as */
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

/* This thread opens files as @account until account_restore(), which leaves the groups changed. */
int account_impersonate(const struct account *account);
void account_restore(const struct account *account);

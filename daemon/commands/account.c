#include "daemon/commands/account.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"

static bool id_parse(const char *text, uint64_t *ret)
{
	return text && text_to_u64(text, ret) && *ret < UINT32_MAX;
}

int account_find(const char *name, struct account *ret)
{
	const struct passwd *entry = name ? getpwnam(name) : NULL;
	uint64_t uid = geteuid(), gid;

	if (entry)
		uid = entry->pw_uid;
	else if (name && !id_parse(name, &uid))
		return -ENOENT;
	else if (!name && (uid || !id_parse(getenv("SUDO_UID"), &uid)))
		uid = geteuid();
	entry = entry ?: getpwuid(uid);
	if (name || !id_parse(getenv("SUDO_GID"), &gid))
		gid = entry ? entry->pw_gid : uid;

	*ret = (struct account){ .is_other = uid != geteuid(), .uid = uid, .gid = gid };
	if (entry) {
		ret->name = xstrdup(entry->pw_name);
		ret->home = xstrdup(entry->pw_dir);
	}
	return 0;
}

void account_deinit(struct account *account)
{
	free(account->name);
	free(account->home);
}

static int groups_set(const struct account *account)
{
	return account->name ? initgroups(account->name, account->gid) : setgroups(0, NULL);
}

int account_become(const struct account *account)
{
	/* Capabilities that were handed to lsprofd are not the command's. */
	prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
	if (!account->is_other)
		return 0;
	if (groups_set(account) || setresgid(account->gid, account->gid, account->gid) ||
	    setresuid(account->uid, account->uid, account->uid))
		return -errno;
	if (account->name) {
		setenv("USER", account->name, true);
		setenv("LOGNAME", account->name, true);
		setenv("HOME", account->home, true);
	}
	return 0;
}

int account_impersonate(const struct account *account)
{
	if (!account->is_other)
		return 0;
	if (groups_set(account))
		return -errno;
	/* setfsuid() returns the old id whether it works or not, so a second call checks. */
	setfsgid(account->gid);
	setfsuid(account->uid);
	return (uid_t)setfsuid(-1) == account->uid ? 0 : -EPERM;
}

void account_restore(const struct account *account)
{
	if (!account->is_other)
		return;
	setfsuid(geteuid());
	setfsgid(getegid());
}

#include "daemon/host/files/mount_users.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

struct mount_user {
	uint32_t pid;
	int pidfd;
	struct file_vector files;
	bool is_watched; /* even without files */
};

int mount_users_init(struct mount_users *users, struct descriptors *descriptors)
{
	*users = (struct mount_users){ .by_pid = HASHMAP_INIT(uint32_t),
				       .descriptors = descriptors,
				       .exits = epoll_create1(EPOLL_CLOEXEC) };
	return users->exits < 0 ? -errno : 0;
}

static void user_destroy(struct mount_users *users, struct mount_user *user)
{
	uint64_t now = clock_now();

	vector_foreach(file, &user->files) {
		(*file)->descriptor.pin.users--;
		(*file)->descriptor.pin.used_at = now;
		(*file)->descriptor.pin.last_user = user->pid;
		file_unref(*file);
	}
	users->descriptors->count--;
	close(user->pidfd);
	vector_free(&user->files);
	free(user);
}

void mount_users_deinit(struct mount_users *users)
{
	struct mount_user *user;

	hashmap_foreach(user, &users->by_pid)
		user_destroy(users, user);
	hashmap_deinit(&users->by_pid);
	vector_free(&users->files);
	closep(&users->exits);
}

void mount_users_add_file(struct mount_users *users, struct file *file)
{
	file->descriptor.pin.used_at = clock_now();
	if (!file->descriptor.pin.is_listed)
		vector_push(&users->files, file_ref(file));
	file->descriptor.pin.is_listed = true;
}

/* Returns NULL if the process has gone, or too many are watched. Its files are then closed early.
 */
static struct mount_user *user_create(struct mount_users *users, uint32_t pid)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = pid };
	_cleanup_(closep) int pidfd = users->by_pid.count < users->descriptors->limit / 4 ?
					      (int)syscall(SYS_pidfd_open, pid, 0) :
					      -1;
	struct mount_user *user;

	if (pidfd < 0 || epoll_ctl(users->exits, EPOLL_CTL_ADD, pidfd, &event))
		return NULL;
	user = NEW(struct mount_user);
	*user = (struct mount_user){ .pid = pid, .pidfd = take_fd(&pidfd) };
	hashmap_put(&users->by_pid, user);
	users->descriptors->count++;
	return user;
}

void mount_users_note(struct mount_users *users, struct file *file, uint32_t pid)
{
	struct mount_user *user;

	if (!file->descriptor.pin.is_listed)
		return;
	user = hashmap_get(&users->by_pid, &pid) ?: user_create(users, pid);
	if (!user) {
		file->descriptor.pin.last_user = pid;
		return;
	}
	vector_foreach(known, &user->files)
		if (*known == file)
			return;
	vector_push(&user->files, file_ref(file));
	file->descriptor.pin.users++;
}

bool mount_users_watch(struct mount_users *users, uint32_t pid)
{
	struct mount_user *user = hashmap_get(&users->by_pid, &pid) ?: user_create(users, pid);

	if (user)
		user->is_watched = true;
	return user;
}

bool mount_users_include(const struct mount_users *users, uint32_t pid)
{
	return hashmap_get(&users->by_pid, &pid);
}

void mount_users_forget(struct mount_users *users, uint32_t pid)
{
	struct mount_user *user = hashmap_remove(&users->by_pid, &pid);

	if (user)
		user_destroy(users, user);
}

static bool user_expire(void *object, void *context)
{
	struct mount_user *user = object;

	if (user->is_watched)
		return false;
	vector_foreach(file, &user->files)
		if ((*file)->descriptor.pin.is_listed)
			return false;
	user_destroy(context, user);
	return true;
}

void mount_users_update(struct mount_users *users)
{
	struct epoll_event events[32];
	size_t kept = 0;

	for (int count = ARRAY_SIZE(events); users->by_pid.count && count == ARRAY_SIZE(events);) {
		count = epoll_wait(users->exits, events, ARRAY_SIZE(events), 0);
		for (int i = 0; i < count; i++)
			mount_users_forget(users, events[i].data.u32);
	}
	vector_foreach(file, &users->files) {
		(*file)->descriptor.pin.is_listed = file_is_open(*file);
		if ((*file)->descriptor.pin.is_listed)
			users->files.items[kept++] = *file;
		else
			file_unref(*file);
	}
	if (kept < users->files.count)
		hashmap_sweep(&users->by_pid, user_expire, users);
	users->files.count = kept;
}

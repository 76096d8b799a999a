/* The opener's search for debug files. */
#include <elf.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "daemon/inspect/opener_child.h"

struct search {
	const struct find_request *request;
	struct opener_reply *reply;
	int *fds;
	size_t count;
};

static bool is_known(const struct search *search, const struct file_id *id)
{
	for (size_t i = 0; i < search->count; i++)
		if (file_id_same_content(id, &search->reply->ids[i]))
			return true;
	return file_id_same_content(id, &search->request->program);
}

/* A reader chooses the paths that it asks for, so it gets only object files, and no core dump. */
static bool readable_make(int *fd)
{
	int readable = descriptor_reopen(*fd);
	Elf64_Ehdr header;

	close(*fd);
	*fd = readable;
	return io_read_or_zero(readable, &header, sizeof(header), 0) &&
	       memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_REL;
}

/* A process chooses these paths, so it gets only what anyone may read, or what its user owns. */
static bool process_may_read(const struct root_route *route, int fd)
{
	_cleanup_(freep) char *path = xasprintf("/proc/%u", route->relatives[0] ?: route->tid);
	struct stat file, process;

	if (fstat(fd, &file))
		return false;
	return file.st_mode & S_IROTH ||
	       (stat(path, &process) == 0 && (!process.st_uid || process.st_uid == file.st_uid));
}

/*
 * Anyone can copy a build ID, and in a user namespace make a root of their own. So that nobody can
 * name another user's code, a debug file must belong to root or to the program's owner.
 */
static void path_try(struct search *search, int root, const char *entry)
{
	_cleanup_(closep) int fd = open_in_root(root, entry + 1, 0, 0);
	struct file_id id;

	if (fd < 0 || search->count == OPENER_MAX_FOUND || file_id_read(fd, &id, NULL) ||
	    !id.size ||
	    (*entry == PATH_ANYWHERE && id.owner && id.owner != search->request->program.owner) ||
	    (*entry == PATH_READABLE && !process_may_read(&search->request->root, fd)) ||
	    is_known(search, &id) || !file_system_is_plain(fd))
		return;
	if (!search->request->is_for_reader)
		search->reply->pins_mount |= !descriptor_unpin(fd, &search->request->root);
	else if (!readable_make(&fd))
		return;
	search->reply->ids[search->count] = id;
	search->reply->paths[search->count] = entry + 1 - search->request->paths;
	search->fds[search->count++] = take_fd(&fd);
}

void files_find(const struct find_request *request, struct opener_reply *reply, int *fds)
{
	const struct root_route *route = &request->root;
	_cleanup_(closep) int host = root_open(0), own = route->tid ? root_open(route->tid) : -1;
	struct search search = { .request = request, .reply = reply, .fds = fds };

	for (size_t i = 0; own < 0 && i < OPENER_RELATIVES && route->relatives[i]; i++)
		own = root_open(route->relatives[i]);
	for (const char *entry = request->paths; *entry; entry += strlen(entry) + 1) {
		if (*entry != PATH_READABLE || own < 0)
			path_try(&search, host, entry);
		if (*entry != PATH_TRUSTED)
			path_try(&search, own, entry);
	}
}

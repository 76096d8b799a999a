#include "symbolize/sandbox/split_exchange.h"

#include <poll.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "symbolize/sandbox/unchanged.h"

/* A reader that asks without reading the answers must not block the daemon's thread. */
static bool has_room(int socket)
{
	return poll(&(struct pollfd){ .fd = socket, .events = POLLOUT }, 1, 0) > 0;
}

int split_request_answer(struct child *child, struct split_opener *opener)
{
	struct open_file files[MAX_SPLIT_CANDIDATES];
	struct file_id ids[MAX_SPLIT_CANDIDATES] = {};
	int fds[MAX_SPLIT_CANDIDATES], count, err;
	struct split_link link;

	err = child_read(child, &link, sizeof(link));
	if (err)
		return err;
	link.name[MAX_SPLIT_PATH - 1] = link.directory[MAX_SPLIT_PATH - 1] = 0;
	count = opener ? opener->open(opener, &link, files) : 0;
	if (count < 0)
		return count;
	for (int i = 0; i < count; i++) {
		fds[i] = files[i].fd;
		ids[i] = files[i].id;
	}
	if (!has_room(child->socket))
		err = -EBADMSG;
	else if (io_send(child->socket, ids, sizeof(ids), fds, count))
		err = -EPIPE;
	io_close_all(fds, count);
	return err;
}

static void files_fetch(const struct split_source *source, const struct split_link *link,
			struct split_files *ret)
{
	struct file_id ids[MAX_SPLIT_CANDIDATES];
	int fds[MAX_SPLIT_CANDIDATES];

	if (io_write_all(source->socket, &(int64_t){ SPLIT_REQUEST }, sizeof(int64_t)) ||
	    io_write_all(source->socket, link, sizeof(*link)) ||
	    io_receive(source->socket, ids, sizeof(ids), fds, MAX_SPLIT_CANDIDATES))
		_exit(1);
	for (size_t i = 0; i < MAX_SPLIT_CANDIDATES; i++) {
		void *image = fds[i] < 0 || ids[i].size > MAX_FILE_SIZE ?
				      MAP_FAILED :
				      mmap(NULL, ids[i].size, PROT_READ, MAP_PRIVATE, fds[i], 0);

		if (image == MAP_FAILED) {
			closep(&fds[i]);
			continue;
		}
		ret->files[ret->count] = (struct open_file){ .fd = fds[i], .id = ids[i] };
		ret->images[ret->count++] = cursor_over(image, ids[i].size);
	}
}

static void files_release(const struct split_source *source, struct split_files *files)
{
	for (size_t i = 0; i < files->count; i++) {
		if (!file_is_unchanged(&files->files[i]))
			_exit(io_write_all(source->socket, &(int64_t){ -ESTALE },
					   sizeof(int64_t)) != 0);
		munmap((void *)files->images[i].position, files->files[i].id.size);
		close(files->files[i].fd);
	}
	files->count = 0;
}

struct split_source split_source_over(int socket)
{
	return (struct split_source){ .fetch = files_fetch,
				      .release = files_release,
				      .socket = socket };
}

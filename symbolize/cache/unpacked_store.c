#include "symbolize/cache/unpacked_store.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"

#define MAX_SIZE (64 * MIB)
#define COPY_SIZE (64 * KIB)

uint64_t unpacked_store_room(const struct unpacked_store *store)
{
	return store->may_write ? MIN(store->folder->limit / 8, MAX_SIZE) : 0;
}

struct open_file unpacked_store_open(const struct unpacked_store *store)
{
	_cleanup_(freep) char *name = cache_key_file(store->key, "unpacked");
	struct open_file file = { .fd = cache_folder_open(store->folder, name, O_RDONLY) };

	if (file.fd >= 0 && file_id_read(file.fd, &file.id, NULL))
		closep(&file.fd);
	return file;
}

void unpacked_store_write(struct unpacked_store *store, uint64_t size,
			  int (*take)(void *context, void *data, size_t size), void *context)
{
	_cleanup_(freep) char *name = cache_key_file(store->key, "unpacked");
	_cleanup_(freep) void *piece = xcalloc(1, COPY_SIZE);
	_cleanup_(closep) int fd = -1;
	int err = 0;

	store->may_write = false;
	/* A reader may have the old one mapped, so it must not shrink. */
	unlinkat(store->folder->fd, name, 0);
	if (cache_folder_make_room(store->folder, size) == 0)
		fd = cache_folder_open(store->folder, name, O_WRONLY | O_CREAT | O_EXCL);
	for (uint64_t done = 0; fd >= 0 && !err && done < size; done += COPY_SIZE) {
		size_t part = MIN(size - done, COPY_SIZE);

		err = take(context, piece, part) ?: io_write_all(fd, piece, part);
	}
	if (err)
		unlinkat(store->folder->fd, name, 0);
}

#include "symbolize/helper/reader_child.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "symbolize/helper/opener.h"
#include "symbolize/names/elf_names.h"
#include "symbolize/unwind/table.h"

static int file_map(int file, const struct file_id *id, const void **ret)
{
	/* O_NONBLOCK, since a lease on the file would make the open wait. */
	const int flags = O_RDONLY | O_NOCTTY | O_NONBLOCK;
	_cleanup_(closep) int fd = -1;
	struct file_id now;
	char path[32], first;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	fd = open(path, flags | O_NOATIME);
	if (fd < 0 && errno == EPERM)
		fd = open(path, flags);
	if (fd < 0 || read(fd, &first, 1) < 0)
		return -errno;
	if (file_id_read(fd, &now, NULL) || !file_id_same_content(id, &now))
		return -ESTALE;
	*ret = mmap(NULL, id->size, PROT_READ, MAP_PRIVATE, fd, 0);
	return *ret == MAP_FAILED ? -errno : 0;
}

static int reply_send(int socket, const struct reader_reply *reply, const void *first,
		      size_t first_size, const void *second, size_t second_size)
{
	int err = io_write_all(socket, reply, sizeof(*reply));

	err = err ?: io_write_all(socket, first, reply->counts[0] * first_size);
	return err ?: io_write_all(socket, second, reply->counts[1] * second_size);
}

static int table_send(int socket, struct elf_file *elf)
{
	_cleanup_(unwind_table_deinit) struct unwind_table table = {};
	struct reader_reply reply = {};

	unwind_table_build(elf, &reply.facts, &table);
	reply.counts[0] = table.rules.count;
	reply.counts[1] = table.rows.count;
	return reply_send(socket, &reply, table.rules.items, sizeof(struct unwind_rule),
			  table.rows.items, sizeof(struct table_row));
}

static int names_send(int socket, struct elf_file *elf, const struct u64_vector *offsets)
{
	_cleanup_(name_list_deinit) struct name_list list = {};
	struct reader_reply reply = {};

	elf_names_find(elf, offsets, &list);
	reply.counts[0] = list.ranges.count;
	reply.counts[1] = list.text.count;
	return reply_send(socket, &reply, list.ranges.items, sizeof(struct name_range),
			  list.text.items, 1);
}

int reader_child_main(int socket, int file, scmp_filter_ctx filter, uint64_t memory_limit)
{
	_cleanup_(vector_freep) struct u64_vector offsets = {};
	_cleanup_(elf_file_deinit) struct elf_file elf = {};
	struct reader_request request;
	const void *image = NULL;
	int32_t err;

	prctl(PR_SET_NAME, "lsprofd-reader");
	alarm(SANDBOX_SECONDS);
	if (io_read_all(socket, &request, sizeof(request)) ||
	    request.offset_count > READER_MAX_OFFSETS)
		return 1;
	vector_reserve(&offsets, request.offset_count);
	offsets.count = request.offset_count;
	if (io_read_all(socket, offsets.items, offsets.count * sizeof(uint64_t)))
		return 1;

	err = file_map(file, &request.id, &image);
	close(file);
	if (!err && sandbox_enter(filter, memory_limit))
		err = -ENOSYS;
	if (io_write_all(socket, &err, sizeof(err)) || err)
		return 1;

	if (elf_file_init(&elf, image, request.id.size))
		return reply_send(socket, &(struct reader_reply){}, NULL, 0, NULL, 0) != 0;
	return (offsets.count ? names_send(socket, &elf, &offsets) : table_send(socket, &elf)) != 0;
}

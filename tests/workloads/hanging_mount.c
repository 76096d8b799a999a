/*
 * hanging_mount DIRECTORY FILE: serves FILE as DIRECTORY/program by FUSE, until SIGUSR1. From then
 * on, whoever touches the mount waits. It must not run on a host.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "burn.h"

#define PROGRAM_NODE 2
#define MAX_READ (1 << 17)

static void hang(int number)
{
	(void)number;
	for (;;)
		pause();
}

static void answer(int device, const struct fuse_in_header *request, int error, void *body,
		   size_t size)
{
	struct fuse_out_header header = { sizeof(header) + size, -error, request->unique };

	CHECK(writev(device, (struct iovec[]){ { &header, sizeof(header) }, { body, size } }, 2) >
		      0 ||
	      errno == ENOENT);
}

static struct fuse_attr attributes(uint64_t node, int file)
{
	return (struct fuse_attr){ .ino = node,
				   .size = lseek(file, 0, SEEK_END),
				   .mode = (node == PROGRAM_NODE ? S_IFREG : S_IFDIR) | 0755,
				   .nlink = 1 };
}

static void serve(int device, int file, const struct fuse_in_header *request)
{
	static char data[MAX_READ];
	const struct fuse_read_in *range = (const void *)(request + 1);
	struct fuse_init_out init = { .major = 7, .minor = 26, .max_write = 4096 };
	struct fuse_entry_out entry = { PROGRAM_NODE, .attr = attributes(PROGRAM_NODE, file) };
	struct fuse_attr_out status = { .attr = attributes(request->nodeid, file) };

	switch (request->opcode) {
	case FUSE_INIT:
		return answer(device, request, 0, &init, sizeof(init));
	case FUSE_LOOKUP:
		return answer(device, request, 0, &entry, sizeof(entry));
	case FUSE_GETATTR:
		return answer(device, request, 0, &status, sizeof(status));
	case FUSE_OPEN:
		return answer(device, request, 0, &(struct fuse_open_out){},
			      sizeof(struct fuse_open_out));
	case FUSE_READ:
		return answer(device, request, 0, data,
			      pread(file, data, range->size, (off_t)range->offset));
	case FUSE_FORGET:
	case FUSE_BATCH_FORGET:
	case FUSE_INTERRUPT:
		return;
	default:
		return answer(device, request, ENOSYS, NULL, 0);
	}
}

int main(int count, char **arguments)
{
	static uint64_t request[MAX_READ / 8];
	int device = open("/dev/fuse", O_RDWR), file;
	char options[128];

	CHECK(count == 3);
	file = open(arguments[2], O_RDONLY);
	snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,max_read=%d",
		 device, MAX_READ);
	CHECK(mount("none", arguments[1], "fuse", 0, options) == 0);
	signal(SIGUSR1, hang);
	while (read(device, request, sizeof(request)) > 0)
		serve(device, file, (const void *)request);
	return 1;
}

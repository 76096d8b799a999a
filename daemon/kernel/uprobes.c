#include "daemon/kernel/uprobes.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "daemon/common/log.h"

#define EVENT_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"

/* The kernel's own errno, for an instruction that it cannot step. */
#define ENOTSUPP 524

/* The part of union bpf_attr for such a link, which older headers and libbpf lack. */
struct link_request {
	uint32_t program;
	uint32_t target;
	uint32_t attach_type;
	uint32_t flags;
	const char *path;
	const uint64_t *offsets;
	const uint64_t *counter_offsets;
	const uint64_t *cookies;
	uint32_t count;
	uint32_t probe_flags;
	uint32_t pid;
	uint32_t unused;
};

static int link_create(int program, const char *path, uint32_t pid, const uint64_t *offsets,
		       size_t count)
{
	struct link_request request = { .program = program,
					.attach_type = UPROBE_LINK_ATTACH_TYPE,
					.path = path,
					.offsets = offsets,
					.count = count,
					.pid = pid };
	long fd = syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));

	return fd < 0 ? -errno : (int)fd;
}

/*
 * A kernel with links objects that "/" is no regular file. The first such kernels ran the program
 * in only one thread of a process, and the fix for that also made a negative pid invalid.
 */
bool uprobes_have_links(void)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV },
					    { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBE_LINK_ATTACH_TYPE);
	_cleanup_(closep) int program = bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL",
						      nothing, ARRAY_SIZE(nothing), &options);
	const uint64_t offset = 0;

	return program >= 0 && link_create(program, "/", 0, &offset, 1) == -EBADF &&
	       link_create(program, "/", UINT32_MAX, &offset, 1) == -EINVAL;
}

int uprobes_link(struct uprobe_target target, const uint64_t *offsets, size_t count)
{
	_cleanup_(freep) char *path = xasprintf("/proc/self/fd/%d", target.file);

	return link_create(target.program, path, target.pid, offsets, count);
}

/* The event is of one thread, but its program runs in all that share the thread's memory. */
int uprobe_event_open(struct uprobe_target target, uint64_t offset)
{
	_cleanup_(freep) char *path = xasprintf("/proc/self/fd/%d", target.file);
	struct perf_event_attr attributes = { .size = sizeof(attributes),
					      .uprobe_path = (uintptr_t)path,
					      .probe_offset = offset };
	_cleanup_(closep) int fd = -1;
	int64_t type;

	if (io_read_number(EVENT_TYPE_PATH, &type))
		return -ENODEV;
	attributes.type = type;
	fd = (int)syscall(SYS_perf_event_open, &attributes, target.pid, -1, -1,
			  PERF_FLAG_FD_CLOEXEC);
	return fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, target.program) ? -errno : take_fd(&fd);
}

const char *uprobes_explain(int err)
{
	switch (-err) {
	case ENODEV:
		return "this kernel lacks CONFIG_UPROBE_EVENTS, or /sys is not mounted";
	case EACCES:
	case EPERM:
		return "uprobes need root, or CAP_SYS_ADMIN";
	case ENOTSUPP:
	case EOPNOTSUPP:
		return "the kernel cannot probe one of the allocator's instructions";
	case ESRCH:
		return "it has exited";
	default:
		return error_text(err);
	}
}

#include "daemon/kernel/prerequisites.h"

#include <errno.h>
#include <sys/capability.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "bpf/abi/abi.h"
#include "daemon/common/log.h"
#include "daemon/kernel/kernel_version.h"
#include "daemon/kernel/verifier_log.h"

/* The kernel's PROC_PID_INIT_INO and PROC_USER_INIT_INO. */
#define INITIAL_PID_NAMESPACE 0xeffffffc
#define INITIAL_USER_NAMESPACE 0xeffffffd

/* The timer of a cpu-clock event cannot be set shorter than 10 microseconds. */
#define TIMER_MAX_FREQUENCY 100000

static bool has_capability(cap_value_t capability)
{
	cap_t set = cap_get_proc();
	cap_flag_value_t value = CAP_CLEAR;

	cap_get_flag(set, capability, CAP_EFFECTIVE, &value);
	cap_free(set);
	return value == CAP_SET;
}

static uint32_t namespace_inode(const char *path, uint32_t initial)
{
	struct stat status;

	return stat(path, &status) || status.st_ino == initial ? 0 : status.st_ino;
}

static bool proc_is_ours(void)
{
	char link[32] = "";
	uint64_t pid;

	return readlink("/proc/self", link, sizeof(link) - 1) > 0 && text_to_u64(link, &pid) &&
	       pid == (uint64_t)getpid();
}

static struct kernel_version running_kernel(void)
{
	_cleanup_(vector_freep) struct buffer signature = {};
	struct utsname name;

	uname(&name);
	io_read_file("/proc/version_signature", 4 * KIB, &signature);
	return kernel_version_parse(name.release, name.version, buffer_string(&signature));
}

char *host_privilege_obstacle(void)
{
	if (!has_capability(CAP_SYS_ADMIN) &&
	    !(has_capability(CAP_BPF) && has_capability(CAP_PERFMON)))
		return xstrdup(
			"no privileges to profile; run it with sudo, or give it CAP_BPF and CAP_PERFMON");
	if (namespace_inode("/proc/self/ns/user", INITIAL_USER_NAMESPACE))
		return xstrdup(
			"a user namespace has no privileges to profile; run it as the host's root");
	if (!proc_is_ours())
		return xstrdup(
			"/proc does not show this PID namespace; mount it anew (unshare --mount-proc)");
	return NULL;
}

char *host_kernel_obstacle(bool allow_unsafe_kernel)
{
	struct kernel_version kernel = running_kernel();

	if (kernel_is_too_old(kernel))
		return xasprintf("Linux %u.%u is too old; boot Linux 5.10 or later", kernel.major,
				 kernel.minor);
	if (kernel_can_deadlock(kernel) && !allow_unsafe_kernel)
		return xasprintf(
			"Linux %u.%u.%u can deadlock when BPF reads user memory; upgrade to 6.1.36, 6.3.10 or later, or pass --allow-unsafe-kernel",
			kernel.major, kernel.minor, kernel.patch);
	return NULL;
}

char *host_btf_obstacle(void)
{
	return access(BTF_PATH, R_OK) ?
		       xstrdup("no BTF at " BTF_PATH
			       "; mount /sys, or boot a kernel built with CONFIG_DEBUG_INFO_BTF") :
		       NULL;
}

char *host_obstacle(bool allow_unsafe_kernel)
{
	return host_privilege_obstacle()			 ?:
		       host_kernel_obstacle(allow_unsafe_kernel) ?:
								   host_btf_obstacle();
}

const char *host_shortcoming(void)
{
	if (!has_capability(CAP_SYS_PTRACE))
		return "without CAP_SYS_PTRACE, other users' running processes get no stacks; add it";
	if (!has_capability(CAP_DAC_READ_SEARCH) && !has_capability(CAP_DAC_OVERRIDE))
		return "without CAP_DAC_READ_SEARCH, stacks end in files that are not public; add it";
	if (!has_capability(CAP_CHECKPOINT_RESTORE) && !has_capability(CAP_SYS_ADMIN))
		return "without CAP_CHECKPOINT_RESTORE, stacks end in deleted files; add it";
	return NULL;
}

bool host_is_paranoid(void)
{
	int64_t level = 0;

	io_read_number("/proc/sys/kernel/perf_event_paranoid", &level);
	return level > 2;
}

bool host_can_spare_admin(void)
{
	return geteuid() && has_capability(CAP_SYS_ADMIN) && has_capability(CAP_BPF) &&
	       has_capability(CAP_PERFMON) && has_capability(CAP_CHECKPOINT_RESTORE);
}

/*
 * Lockdown takes away the helpers that read the kernel's memory. The verifier's log shows that even
 * where securityfs is not mounted, as in a container.
 */
static bool refusal_is_lockdown(const struct refusal *refusal)
{
	return strstr(refusal->reason, "unknown func bpf_probe_read") ||
	       strstr(refusal->reason, "cannot use helper bpf_probe_read");
}

static char *refusal_explain(const char *step, const struct refusal *refusal)
{
	if (refusal_is_lockdown(refusal))
		return xasprintf(
			"cannot %s: kernel lockdown forbids BPF to read the kernel's memory; boot with lockdown=integrity in place of lockdown=confidentiality",
			step);
	return xasprintf(
		"cannot %s: the kernel's verifier refused %s (%s), which is a fault of this build and not of its privileges; build it with another clang, as in make -B CLANG=clang-19, and report the log that LSPROFD_DEBUG=1 prints",
		step, refusal->program, refusal->reason);
}

char *host_explain(const char *step, int err)
{
	const char *fix = "set LSPROFD_DEBUG=1 for the kernel's reasons";

	/* The verifier also leaves a log when it runs out of memory or is interrupted. */
	if (verifier_log_refusal() && err != -ENOMEM && err != -EAGAIN)
		return refusal_explain(step, verifier_log_refusal());
	if (err == -EACCES && host_is_paranoid() && !has_capability(CAP_SYS_ADMIN))
		fix = "add CAP_SYS_ADMIN, or lower the sysctl kernel.perf_event_paranoid to 2";
	else if (err == -EPERM)
		fix = "raise ulimit -l, and check that lockdown, seccomp and security modules allow bpf and perf_event_open";
	else if (err == -ENOMEM)
		fix = "lower --memory-limit";
	else if (err == -EMFILE)
		fix = "raise ulimit -n";
	else if (err == -ENOSYS || err == -ENOENT)
		fix = "boot a kernel built with CONFIG_BPF_EVENTS and CONFIG_PERF_EVENTS";
	return xasprintf("cannot %s: %s; %s", step, error_text(err), fix);
}

uint32_t host_pid_namespace(void)
{
	return namespace_inode("/proc/self/ns/pid", INITIAL_PID_NAMESPACE);
}

int64_t host_clock_offset(void)
{
	_cleanup_(vector_freep) struct buffer text = {};
	int64_t seconds;
	char *rest;

	io_read_file("/proc/self/timens_offsets", KIB, &text);
	rest = (char *)text_after(buffer_string(&text), "monotonic");
	if (!rest)
		return 0;
	seconds = strtoll(rest, &rest, 10);
	return seconds * (int64_t)SECOND + strtoll(rest, NULL, 10);
}

static uint64_t sysctl_at_most(const char *path, uint64_t limit)
{
	int64_t value;

	return io_read_number(path, &value) || value < 1 ? limit : MIN((uint64_t)value, limit);
}

uint64_t host_max_frequency(void)
{
	return sysctl_at_most("/proc/sys/kernel/perf_event_max_sample_rate", TIMER_MAX_FREQUENCY);
}

uint32_t host_max_kernel_depth(void)
{
	return sysctl_at_most("/proc/sys/kernel/perf_event_max_stack", MAX_KERNEL_FRAMES);
}

/* The unified hierarchy's line comes last. */
bool host_has_cgroup_v1(void)
{
	_cleanup_(vector_freep) struct buffer text = {};

	return io_read_file("/proc/self/cgroup", 64 * KIB, &text) == 0 && text.count &&
	       !text_after(buffer_string(&text), "0::");
}

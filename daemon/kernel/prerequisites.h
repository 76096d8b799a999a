/* Whether this host can be profiled, and the facts about it that sampling needs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BTF_PATH "/sys/kernel/btf/vmlinux"

#define HIDDEN_KERNEL_ADVICE \
	"/proc/kallsyms hides addresses, so kernel time is the one frame [kernel]; set kernel.kptr_restrict to 1 and allow CAP_SYSLOG"

/* Returns why this host cannot be profiled and what to do, to be freed; or NULL. */
char *host_obstacle(bool allow_unsafe_kernel);

/* The separate checks of host_obstacle(). */
char *host_privilege_obstacle(void);
char *host_kernel_obstacle(bool allow_unsafe_kernel);
char *host_btf_obstacle(void);

/* Returns what would only make profiles poorer and what to do, as static text; or NULL. */
const char *host_shortcoming(void);

/* Explains an error from loading the programs or opening the events. Free the text. */
char *host_explain(const char *step, int err);

/* Whether a Debian kernel would ask for CAP_SYS_ADMIN to open a timer. */
bool host_is_paranoid(void);

/* Whether this process is not root, and holds CAP_SYS_ADMIN for timers at most. */
bool host_can_spare_admin(void);

/* The inode number of this process's PID namespace, or 0 if that is the initial one. */
uint32_t host_pid_namespace(void);

/* What this process's time namespace adds to the kernel's CLOCK_MONOTONIC. */
int64_t host_clock_offset(void);

/* The highest sampling frequency that the kernel allows now. */
uint64_t host_max_frequency(void);

/* Kernel stacks are cut at this depth. */
uint32_t host_max_kernel_depth(void);

bool host_has_cgroup_v1(void);

/* The limits of this process's own cgroup, under v1 or v2. Each is the tightest up to the root. */
#pragma once

/* In bytes, or INFINITY. */
double own_cgroup_memory_limit(void);

/* In CPUs, or INFINITY. */
double own_cgroup_cpu_quota(void);

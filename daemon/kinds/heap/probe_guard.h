/*
 * A thread that takes a process's probes out as soon as the kernel side has stopped for it. The
 * event loop may be busy, and must not wait for the kernel meanwhile.
 */
#pragma once

#include "daemon/kinds/heap/probe_set.h"

struct probe_guard;

/* The thread has @sets until it is destroyed. It signals the eventfd @notify_fd after a stop. */
int probe_guard_create(struct probe_set *sets, size_t count, const struct sampler_maps *maps,
		       int notify_fd, struct probe_guard **ret);

/* Stops all counting at once, and has the thread take all probes out. */
void probe_guard_stop(struct probe_guard *guard);

/* The same, and waits for the thread. @guard may be NULL. */
void probe_guard_destroy(struct probe_guard *guard);

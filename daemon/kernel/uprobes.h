/*
 * Attaches a program to instructions of a file, in one process alone. Each probe lasts as long as
 * its descriptor, so none outlives lsprofd.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The kernel's BPF_TRACE_UPROBE_MULTI, which a program for a link must be loaded with. */
#define UPROBE_LINK_ATTACH_TYPE 48

struct uprobe_target {
	int program;
	int file;
	uint32_t pid;
};

/*
 * Whether one link can hold many probes for all threads of a process, as since Linux 6.10. If not,
 * each probe is a perf event, and closing one takes tens of milliseconds.
 */
bool uprobes_have_links(void);

/* Each returns a descriptor. */
int uprobes_link(struct uprobe_target target, const uint64_t *offsets, size_t count);
int uprobe_event_open(struct uprobe_target target, uint64_t offset);

/* Says what an error from those means, and what to do about it. */
const char *uprobes_explain(int err);

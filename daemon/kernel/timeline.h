/*
 * Puts samples and process events from all CPUs in order of time, so that each sample meets the
 * mappings of its own moment. Times are those of clock_now().
 */
#pragma once

#include "daemon/kernel/sample.h"
#include "daemon/inspect/proc_maps.h"

enum event_type {
	EVENT_SAMPLE,
	EVENT_FORK,
	EVENT_EXEC,
	EVENT_RENAME,
	EVENT_MAP,
	EVENT_EXIT,
	EVENT_GAP,	   /* records were lost before this, or until the time in its payload */
	EVENT_KERNEL_CODE, /* a BPF program or the like came or went; the payload is its name */
	EVENT_CGROUP,	   /* the payload is a cut struct cgroup_record */
	EVENT_SCAN,	   /* a process's maps or command line has been read */
};

struct kernel_code_change {
	uint64_t start;
	uint64_t end;
	bool is_bpf;
	bool is_gone;
};

struct event {
	uint64_t time;
	uint64_t sequence;
	struct event_block *block;
	enum event_type type;
	uint32_t pid;
	union {
		struct sample *sample; /* owned */
		uint32_t parent;
		union comm comm;
		struct map_entry map; /* its path is the payload */
		struct kernel_code_change code;
		void *scan;
	};
	size_t size;
	uint64_t payload[];
};

struct timeline {
	VECTOR(struct event *) events;
	struct event_block *block; /* the one that is being filled */
	uint64_t sequence;
};

/* Its events must have been passed on. */
void timeline_deinit(struct timeline *timeline);

/* The caller fills in the union. A copy of @payload is followed by a zero byte. */
struct event *timeline_add(struct timeline *timeline, enum event_type type, uint64_t time,
			   const void *payload, size_t size);

enum urgency {
	URGENCY_NONE,
	URGENCY_NEXT_POLL, /* a stack copy */
	URGENCY_AT_ONCE,   /* one that has woken the daemon; or a scan, which others wait for */
};

/* Of the events that it still holds. */
enum urgency timeline_urgency(const struct timeline *timeline);

/* Passes each event up to @horizon to @handle, which may take its sample, and frees it. */
void timeline_advance(struct timeline *timeline, uint64_t horizon,
		      void (*handle)(struct event *event, void *context), void *context);

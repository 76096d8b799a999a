/*
 * Puts samples and process events from all CPUs in order of time, so that each sample meets the
 * mappings of its own moment. Times are those of clock_now().
 */
#pragma once

#include "daemon/inspect/proc_maps.h"
#include "daemon/kernel/sample.h"

enum event_type {
	EVENT_SAMPLE,
	EVENT_FORK,
	EVENT_EXEC,
	EVENT_RENAME,
	EVENT_MAP,
	EVENT_EXIT,
	EVENT_GAP,	   /* records were lost before this, or until the time in its payload */
	EVENT_KERNEL_CODE, /* a BPF program or the like came or went; the payload is its name */
	EVENT_CGROUP,	   /* the payload is a truncated struct cgroup_record */
	EVENT_SCAN,	   /* a process's maps or command line has been read */
	EVENT_REMAP_CHECK, /* a process's memory has been compared with a file */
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
	uint32_t sampler; /* that has sent a sample or a cgroup */
	union {
		struct sample *sample; /* owned; NULL once taken or dropped */
		uint32_t parent;
		union comm comm;
		struct map_entry map; /* its path is the payload */
		struct kernel_code_change code;
		void *scan;
		struct remap_check *remap_check;
	};
	size_t size;
	uint64_t payload[];
};

struct timeline {
	VECTOR(struct event *) events;
	struct event_block *block; /* the one that is being filled */
	uint64_t sequence;
	size_t consumed;  /* in this run of timeline_next() */
	uint64_t samples; /* that were ever added */
};

/* All of its events must have been taken. */
void timeline_deinit(struct timeline *timeline);

/* The caller fills in the union. A copy of @payload is followed by a zero byte. */
struct event *timeline_add(struct timeline *timeline, enum event_type type, uint64_t time,
			   const void *payload, size_t size);

/* Takes @sample. */
void timeline_add_sample(struct timeline *timeline, uint32_t sampler, struct sample *sample);

enum urgency {
	URGENCY_NONE,
	URGENCY_NEXT_POLL, /* a stack copy */
	/* A stack copy that has woken the daemon, or a scan that samples wait for. */
	URGENCY_AT_ONCE,
};

/* The highest urgency among the events that are left. */
enum urgency timeline_urgency(const struct timeline *timeline);

/* Frees the samples of a sampler that has gone. */
void timeline_drop_samples(struct timeline *timeline, uint32_t sampler);

/* Orders the events. Call it before each run of timeline_next(), and add none during the run. */
void timeline_sort(struct timeline *timeline);

/* Frees the previous event and returns the next, or NULL once the next is past @horizon. */
struct event *timeline_next(struct timeline *timeline, uint64_t horizon);

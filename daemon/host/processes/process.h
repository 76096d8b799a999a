/* The processes that records and samples have told of, as they were at the timeline's horizon. */
#pragma once

#include "daemon/host/files/tables.h"
#include "daemon/host/processes/context.h"
#include "daemon/host/processes/journal.h"
#include "daemon/host/processes/selection.h"
#include "daemon/host/processes/space.h"
#include "daemon/host/runtimes/runtimes.h"
#include "daemon/kernel/timeline.h"

/* What the kernel side has been told of a process. */
struct publication {
	struct process_entry entry;
	struct tree regions;
	struct file_vector files; /* whose tables the regions lead to */
	uint32_t last_table;	  /* the highest serial that any table had then */
	uint64_t expires;
};

struct process {
	uint32_t pid;
	uint32_t parent;
	struct process_identity identity; /* zero until its first sample */
	union comm comm;
	union comm exec_comm; /* as its last exec set it */
	uint64_t started;     /* at its fork or its last exec, or 0 if neither was seen */
	uint64_t cgroups;     /* at its last sample */
	struct space *space;
	struct journal journal;
	uint64_t last_seen;
	uint64_t rescan_at;
	uint64_t recheck_at; /* no scan after a gap begins before this */
	uint64_t rejudge_at; /* when the kernel side stops ignoring it as not chosen, or 0 */
	uint64_t known_gap;  /* the end of the last gap that its space allows for */
	uint64_t exited;     /* when its main thread did, or 0; others may go on */
	/* Each of these two has a bit for each sampler. */
	uint8_t inherited;  /* an ancestor was chosen by name */
	uint8_t was_chosen; /* by its own name at the start, and it is still that program */
	bool is_unseen; /* nothing has asked for it since its fork, so @journal has its changes */
	bool is_queued; /* for publishing */
	bool is_watched;
	struct publication *publication; /* or NULL */
	struct process_context *context; /* or NULL */
	uint64_t samples;
	uint64_t next_search;		  /* for a context, in samples */
	struct published_name *published; /* or NULL */
	uint64_t next_look_at;		  /* for that name, or 0 before the first look */
};

/* An unseen process that has exited. */
struct departure {
	uint32_t pid;
	uint64_t exited;
	uint64_t gone_by; /* or 0 */
};

/* What the looks for a context have found in the processes that map one set of files. */
struct search_record {
	uint64_t files;
	uint32_t in_vain;
	bool has_found;
};

/* The latest time in which process records were lost. Gaps that overlap are one. */
struct gap {
	uint64_t start;
	uint64_t end; /* or 0 */
};

#define SEARCH_RECORDS 256

struct processes {
	struct hashmap by_pid;
	size_t memory_limit; /* for these and their mappings */
	struct mappings *mappings;
	struct tables *tables;
	struct runtimes *runtimes;
	struct inspector *inspector;
	struct timeline *timeline; /* gets the results of scans */
	struct counters *counters;
	const struct host_maps *maps;

	const struct selection *selections[MAX_SAMPLERS]; /* NULL where there is no sampler */
	const struct rules *rules;
	const struct label_vector *fixed_labels;
	bool needs_commands;
	bool reads_labels; /* of threads, from their programs */
	struct cgroups cgroups;

	uint64_t generation; /* the last one given to a mapping set */
	size_t published;
	struct u32_vector queue;   /* of pids to publish */
	struct u64_vector watched; /* of pids that have exited, or have a deadline */
	size_t swept_sources;	   /* how many were left by their last sweep */
	VECTOR(struct departure) departures;
	struct search_record searches[SEARCH_RECORDS];
	uint64_t searched_at; /* for the library with a context's variable; a sample continues that
			       */
	uint64_t swept_at;
	struct gap gap;
	uint64_t recounted_at;	   /* by census_periodic(), or 0 */
	uint64_t scans_paid_until; /* see scans_admit() */
};

/* The processes that records and samples have told of, as they were at the timeline's horizon. */
#pragma once

#include "daemon/host/processes/journal.h"
#include "daemon/host/processes/selection.h"
#include "daemon/host/processes/space.h"
#include "daemon/host/runtimes/runtimes.h"
#include "daemon/kernel/sampler.h"

/* What the kernel side has been told of a process. */
struct publication {
	struct process_entry entry;
	struct tree regions;
	struct file_vector files; /* whose tables the regions lead to */
	uint64_t expires;
};

struct process {
	uint32_t pid;
	uint32_t parent;
	struct process_identity identity; /* zero until its first sample */
	union comm comm;
	uint64_t cgroups; /* at its last sample */
	struct space *space;
	struct journal journal;
	uint64_t last_seen;
	uint64_t rescan_at;
	uint64_t recheck_at; /* no scan after a gap begins before this */
	uint64_t known_gap;  /* the end of the last gap that its space allows for */
	uint64_t exited;     /* when its main thread did, or 0; others may go on */
	bool inherited;	     /* an ancestor was chosen by name */
	bool was_chosen;     /* by its own name at the start, and it is still that program */
	bool is_unseen; /* nothing has asked for it since its fork, so @journal has its changes */
	bool is_queued; /* for publishing */
	struct publication *publication; /* or NULL */
	struct process_context *context; /* or NULL */
	uint64_t samples;
	uint64_t next_look; /* for a context, in samples */
};

/* An unseen process that has exited. */
struct departure {
	uint32_t pid;
	uint64_t exited;
	uint64_t gone_by; /* or 0 */
};

/* What the looks for a context have found in the processes that map one set of files. */
struct look_record {
	uint64_t files;
	uint32_t in_vain;
	bool has_found;
};

/* The latest time in which process records were lost. Gaps that overlap are one. */
struct gap {
	uint64_t start;
	uint64_t end; /* or 0 */
};

#define LOOK_RECORDS 256

struct processes {
	struct hashmap by_pid;
	struct files *files;
	struct runtimes *runtimes;
	struct cgroups cgroups;
	const struct selection *selection;
	const struct rules *rules;
	const struct label_vector *fixed_labels;
	bool needs_commands;
	bool reads_labels; /* of threads, from their programs */
	const struct shared_maps *maps;
	struct timeline *timeline;
	uint64_t generation; /* the last one given to a mapping set */
	size_t published;
	struct u32_vector queue;
	VECTOR(struct departure) departures;
	struct look_record looks[LOOK_RECORDS];
	uint64_t searched_at; /* for the library with a context's variable, which goes on at a
				 sample */
	uint64_t swept_at;
	struct gap gap;
	uint64_t recounted_at;	   /* by census_periodic(), or 0 */
	uint64_t scans_paid_until; /* see scans_admit() */
};

void processes_deinit(struct processes *processes);

struct process *processes_find(struct processes *processes, uint32_t pid);

/* One that is new here is older than the records, and has its mappings read when they are needed.
 */
struct process *processes_get(struct processes *processes, uint32_t pid, uint64_t time);

/* Takes any event but a sample. */
void processes_apply(struct processes *processes, const struct event *event);

/* The process that a sample is of. If its records were missed, it starts anew. */
struct process *processes_identify(struct processes *processes, const struct sample_record *record);

/* Notes that the space of @process is right at @time. Within a gap, it will be checked again. */
void processes_note_current(const struct processes *processes, struct process *process,
			    uint64_t time);

/* A sample has found code that no record told of. The mappings are read again, though not often. */
void processes_rescan(struct processes *processes, uint32_t pid, const struct origin *origin);

void processes_list_ancestors(const struct processes *processes, uint32_t pid, uint32_t *pids,
			      size_t count);

/* Forgets those that have gone unseen. Call it after each batch of events. */
void processes_reap(struct processes *processes, uint64_t horizon);

/* Forgets those that have gone, and past the budget the idlest. Call it about once a second. */
void processes_periodic(struct processes *processes, uint64_t horizon);

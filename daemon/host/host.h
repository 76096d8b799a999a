/*
 * The one model of the host that all kinds of profile share: its processes, their files, and the
 * tables that the kernel side unwinds by. It belongs to the event loop.
 */
#pragma once

#include "daemon/common/budget.h"
#include "daemon/host/files/debug.h"
#include "daemon/host/files/slabs.h"
#include "daemon/host/processes/jits.h"
#include "daemon/host/processes/kernel_code.h"
#include "daemon/host/processes/processes.h"
#include "daemon/kernel/records.h"

/* What the pointers lead to must outlive the host. */
struct host_settings {
	struct host_budget budget;
	uint64_t helper_memory_limit;
	struct name_settings names; /* the host takes its cache */
	const struct label_vector *labels;
	const struct rules *rules;
	bool reads_labels;
	int timer_keeper; /* or -1 */
	int wake_fd;	  /* ends a wait when it can be read */
};

/* It only owns its parts. Each part is given the others that it needs, and never the host. */
struct host {
	struct host_settings settings;
	struct counters counters;
	int epoll;     /* can be read when there may be work */
	int notify_fd; /* which finished jobs signal */

	struct host_maps *maps;
	uint64_t first_map_memory; /* before any slab was added */
	struct records records;
	struct timeline timeline;
	uint64_t horizon; /* the timeline has had all events up to this time */

	struct inspector inspector;
	struct failures failures;
	struct files files;
	struct mappings mappings;
	struct tables tables;
	struct slabs slabs;
	struct debug_finder debug_finder;
	struct runtimes runtimes;
	struct processes processes;
	struct jits jits;
	struct kernel_code kernel_code;
	struct u64_vector oom_victims; /* keys of the latest, which have been logged */
};

/*
 * @host starts zeroed, and must not move. Returns 0, or an exit status with its reason in *@why, to
 * be freed. Either way, call host_cancel_jobs() and host_deinit().
 */
int host_init(struct host *host, const struct host_settings *settings, char **why);

/* Ends the jobs that are left, which gives back what they hold. */
void host_cancel_jobs(struct host *host);
void host_deinit(struct host *host);

void host_finish_jobs(struct host *host);

/* Takes any event but a sample. */
void host_apply(struct host *host, const struct event *event);

/* Publishes and reaps processes. Call it when the samples up to the horizon have had their turn. */
void host_end_turn(struct host *host);

/* Expires what is idle, and retries what has failed. Call it about once a second. */
void host_periodic(struct host *host, uint64_t now);

/* The bytes that its BPF maps take. */
uint64_t host_map_memory(const struct host *host);

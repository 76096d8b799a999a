/* What a run has counted. One table gives the fields and the names that --stats prints. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "bpf/abi/stop.h"

#define COUNTERS(X)                                                                                \
	X(samples)	       /* in profiles, lost ones too */                                    \
	X(samples_lost)	       /* to a full ring */                                                \
	X(samples_copied)      /* finished from a stack copy */                                    \
	X(samples_merged)      /* without pid and tid, to save memory */                           \
	X(samples_skipped)     /* throttled; other samples carry their weight */                   \
	X(kernel_samples)      /* taken by the BPF program */                                      \
	X(kernel_nanoseconds)  /* that the BPF program spent on samples */                         \
	X(kernel_frames)       /* that the BPF program walked */                                   \
	X(kernel_cache_misses) /* frames whose rule was not cached */                              \
	X(process_event_gaps)  /* times that perf records were lost */                             \
	X(maps_scans)	       /* of /proc/PID/maps */                                             \
	X(remap_checks)	       /* comparisons of executable memory with a file */                  \
	X(oom_kills)	       /* of selected processes */                                         \
	X(oom_kills_lost)      /* to a full ring, by each kind of profile */                       \
	X(oom_kills_unstored)  /* for which a window had no room */                                \
	X(file_opens)                                                                              \
	X(file_failures)                                                                           \
	X(reader_deaths)   /* readers that were killed or crashed */                               \
	X(reader_timeouts) /* readers that ran out of CPU time, or whose file did not answer */    \
	X(slab_failures)   /* times that the kernel gave no memory for tables */                   \
	X(names_late)	   /* addresses left unnamed, since their window was due */                \
	X(table_loads)                                                                             \
	X(table_parts) /* reads of more of a large file's rules */                                 \
	X(tables_from_disk)                                                                        \
	X(table_evictions)                                                                         \
	X(name_reads)		/* of a file, for new addresses */                                 \
	X(names_from_disk)	/* addresses that the cache had */                                 \
	X(names_without_dwarf)	/* addresses for which there was no time to read it */             \
	X(jit_reads)		/* of a perf map or jitdump file */                                \
	X(jit_names_unverified) /* addresses named from a JVM's map of another moment */           \
	X(samples_interpreted)	/* with an interpreter's frames */                                 \
	X(interpreted_gaps)	/* samples that lack some of an interpreter's frames */            \
	X(frames_undefined)	/* interpreted frames whose name had not arrived */                \
	X(definitions)		/* of interpreted functions, that the kernel side sent */          \
	X(scripts_unread) /* scripts whose source could not be read, so that they have no lines */ \
	X(definition_resets)	 /* times that definitions filled their memory */                  \
	X(runtimes_unknown)	 /* files with an interpreter that cannot be walked */             \
	X(runtime_loads)	 /* of the BPF programs of a runtime */                            \
	X(sleepers_read)	 /* threads in the middle of a wait, from outside */               \
	X(waits_untracked)	 /* times that a thread found no room for its clock */             \
	X(allocations_untracked) /* samples that found the live map full */                        \
	X(allocations_refused)	 /* samples that claim more than can be true */                    \
	X(heaps_started)	 /* programs that have loaded the library */                       \
	X(heaps_bypassed)	 /* those whose malloc does not come through it */                 \
	X(heaps_sandboxed)	 /* those that have begun to filter system calls */                \
	X(context_reads)	 /* reads of a process's OpenTelemetry context */                  \
	X(labels_cut)		 /* samples without some of their program's labels */              \
	X(debug_searches)                                                                          \
	X(debug_downloads)

#define COUNTER_FIELD(name) uint64_t name;

struct counters {
	COUNTERS(COUNTER_FIELD)
	uint64_t stops[STOP_COUNT];
};

/* The marker's text for a truncated stack. */
const char *stop_text(enum stop stop);

/* The share of whole stacks among those that have a user stack, as a percentage. */
double counters_whole_share(const struct counters *counters);

/* One "NAME VALUE" line for each. */
void counters_write(const struct counters *counters, FILE *out);

void counters_add(struct counters *sum, const struct counters *more);

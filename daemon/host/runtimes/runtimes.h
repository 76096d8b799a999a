/* The interpreters that have been met, and how the kernel side finds them in a process. */
#pragma once

#include "daemon/host/files/mapping.h"
#include "daemon/host/runtimes/definitions.h"
#include "daemon/kernel/host_maps.h"

/* All but the last two start zeroed. */
struct runtimes {
	struct interner builds; /* each a struct runtime, numbered from 1 for the kernel side */
	struct interner unknown_versions;
	struct definitions definitions;
	bool has_reported_second;
	uint32_t wanted; /* a bit for each enum runtime_kind whose sampler should be loaded */
	struct counters *counters;
	const struct host_maps *maps;
};

/* A runtime in one process. */
struct attachment {
	uint32_t number; /* or 0 */
	uint64_t base;
	const struct file *file;
};

void runtimes_deinit(struct runtimes *runtimes);

/*
 * The runtime whose code is in the range from @start to @end, which has @mapping. It has no number
 * if there is none, or if it cannot be walked, which is logged once.
 */
struct attachment runtimes_attach(struct runtimes *runtimes, const struct mapping *mapping,
				  uint64_t start, uint64_t end);

/* Logs once that a process has two runtimes, of which only the first is walked. */
void runtimes_report_second(struct runtimes *runtimes, const struct attachment *first,
			    const struct attachment *second);

/*
 * Has the sampler loaded that a file of this name is likely to need, while the file is still being
 * read.
 */
void runtimes_suspect(struct runtimes *runtimes, const char *path);

/* Where a process has some of the runtime's code, if a walk's word for it is true. */
uint64_t runtimes_code_address(const struct runtimes *runtimes, const struct interpreted_end *end);

/* Has new processes of @executable walked from their first sample. @key is the samples' for it. */
void runtimes_expect(struct runtimes *runtimes, uint64_t key, const struct file *executable,
		     const struct attachment *attachment);

/* The same for an executable that has had no sample, if @file holds a runtime. It may be that one.
 */
void runtimes_expect_unseen(struct runtimes *runtimes, const struct file *executable,
			    struct file *file);

/* Lets a region of generated code be unwound as what the runtime compiles. */
void attachment_describe_jit(const struct attachment *attachment, const struct mapping *mapping,
			     struct page_region *region);

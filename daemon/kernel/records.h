/* perf's records of fork, exec, mmap and exit, and of the kernel's own new code, from each CPU. */
#pragma once

#include "daemon/kernel/timeline.h"

struct record_buffer {
	int fd; /* -1 while closed */
	void *memory;
	uint64_t last_time; /* of its last record, or when it was last known to be alive */
	uint64_t paid_at;   /* while shedding: when the bytes that were read have been earned */
};

/* The caller sets the first four fields. */
struct records {
	size_t buffer_size;
	int64_t clock_offset;
	int keeper; /* the timer keeper's socket, or -1 */
	int epoll;  /* gets each buffer's descriptor */

	VECTOR(struct record_buffer) cpus;
	int error;	/* why an online CPU has no buffer, or 0 */
	uint64_t count; /* of records that were read */
	bool is_shedding;
	uint64_t shed_at; /* when it last dropped records for that; or 0 */
};

int records_open(struct records *records, size_t cpus);
void records_close(struct records *records);

void records_drain(struct records *records, struct timeline *timeline);

/* While it sheds, records wake nobody, and those past a low rate are dropped unread, as a gap. */
void records_shed(struct records *records, bool sheds);

/* Says that a CPU may have been offline since @time, which would have ended its records. */
void records_check(struct records *records, size_t cpu, uint64_t time, struct timeline *timeline);

/* Does that for every CPU, since its last record. */
void records_check_all(struct records *records, struct timeline *timeline);

/* Opens the buffers of CPUs that have come online. Call it about once a second. */
void records_periodic(struct records *records, struct timeline *timeline);

/* The bytes that the buffers take. */
size_t records_memory(const struct records *records);

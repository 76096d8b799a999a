/*
 * Finds what a lock's holder did while another thread waited. The holder is the thread that woke
 * the waiter, and what it did is in its own samples of that time.
 */
#pragma once

#include "bpf/abi/abi.h"
#include "proto/profile/profile.h"

#define MAX_HOLDER_PICKS 8

/* A stretch of a thread's time. Numbers of samples and of spans count from 1, and 0 is none. */
struct thread_span {
	uint64_t start, end;
	uint64_t previous; /* the thread's span before this */
	uint32_t sample;
};

/* The latest wait on a futex that a thread has ended. */
struct handover {
	uint64_t time;
	uint32_t holder;
};

/* Starts zeroed. It remembers the latest spans of one window. */
struct holders {
	VECTOR(struct thread_span) spans; /* a ring, once it is full */
	uint64_t span_count;
	struct interner tids;
	struct u64_vector last_spans; /* by the number of a tid */
	struct interner futexes;
	VECTOR(struct handover) handovers; /* by the number of a futex */
};

void holders_deinit(struct holders *holders);
size_t holders_memory(const struct holders *holders);

/* Notes that thread @tid spent this time in @sample. The ring takes up to @limit bytes. */
void holders_note(struct holders *holders, uint32_t tid, uint64_t start, uint64_t end,
		  uint32_t sample, size_t limit);

/*
 * For the sleep of @record, which is on a futex: fills @picks with the holder's samples at @count
 * even points in time. Each is a sample's number plus 1, or 0 if none is known.
 */
void holders_pick(struct holders *holders, const struct sample_record *record, uint32_t *picks,
		  size_t count);

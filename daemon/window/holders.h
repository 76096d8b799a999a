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

struct sleep {
	uint64_t start, end;
	int64_t weight; /* the time that it stands for */
};

/* Sleeps in a row that have timed out, all in one sample. Their holder is not known yet. */
struct timeouts {
	struct sleep sleep;
	uint32_t sample;
};

/* What is known of a futex: the latest wait that a thread has ended, and the timeouts since. */
struct handover {
	uint64_t start, time; /* of that wait, and of its end */
	uint32_t picks[MAX_HOLDER_PICKS];
	uint32_t count;
	struct timeouts timeouts;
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
 * A JVM's waiter for a monitor wakes now and then, and waits on. Returns the timeouts on the futex
 * of @record that its sleep continues, for the caller to change. Their weight is 0 if there are
 * none.
 */
struct timeouts *holders_timeouts(struct holders *holders, const struct sample_record *record);

/*
 * For a @sleep on the futex of @record, whose waker is the holder: fills @picks with the holder's
 * samples at @count even points in time. Each is a sample's number plus 1, or 0 if none is known.
 */
void holders_pick(struct holders *holders, const struct sample_record *record, struct sleep sleep,
		  uint32_t *picks, size_t count);

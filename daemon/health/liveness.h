/*
 * Tells an event loop that is stuck, which a restart cures, from one that is only short of CPU,
 * which a restart makes worse.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/clock.h"

/* The loop turns at least once a second, and the slowest timer fires once a second. */
#define LONGEST_SILENCE (10 * SECOND)

/* A thread of this process at one moment. */
struct thread_sample {
	uint64_t time;
	uint64_t cpu; /* CPU time so far */
	bool is_runnable;
};

/* The caller serialises all use of a watch. */
struct loop_watch {
	pid_t tid;
	clockid_t clock;
	struct thread_sample turned;	 /* at the end of the loop's last turn */
	struct thread_sample progressed; /* when the loop last ran, or was runnable */
};

enum loop_state {
	LOOP_TURNING,
	LOOP_STARVED, /* its turn is long, but it works or waits for a CPU */
	LOOP_STUCK,   /* it sleeps, or it spins */
};

/* Only the loop's own thread calls this, at the end of each turn. */
void loop_watch_note_turn(struct loop_watch *watch, uint64_t now);

/* Samples the loop's thread. Reads /proc only if the loop has been silent. */
struct thread_sample loop_watch_sample(const struct loop_watch *watch, uint64_t now);

enum loop_state loop_watch_judge(struct loop_watch *watch, struct thread_sample sample);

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
struct thread_look {
	uint64_t time;
	uint64_t cpu; /* that it has used */
	bool is_runnable;
};

/* Whoever calls these holds one lock. */
struct loop_watch {
	pid_t tid;
	clockid_t clock;
	struct thread_look turned;     /* at the end of its last turn */
	struct thread_look progressed; /* when it was last found to run, or to want to */
};

enum loop_state {
	LOOP_TURNING,
	LOOP_STARVED, /* its turn is long, but it works or waits for a CPU */
	LOOP_STUCK,   /* it sleeps, or it spins */
};

/* Only the loop's own thread calls this, at the end of each turn. */
void loop_watch_note_turn(struct loop_watch *watch, uint64_t now);

/* It reads /proc only if the loop has been silent. */
struct thread_look loop_watch_look(const struct loop_watch *watch, uint64_t now);

enum loop_state loop_watch_judge(struct loop_watch *watch, struct thread_look look);

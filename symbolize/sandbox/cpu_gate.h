/*
 * The work that can wait for the CPU limit. The event loop grants each use some CPU time, and other
 * threads spend it. Until the first grant there is no limit. One gate serves the whole process, and
 * any thread may call these.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/clock.h"

enum cpu_use {
	USE_READ, /* of unwind rules and symbols */
	USE_DWARF,
	USE_ROLLUP,
	USE_KERNEL_SYMBOLS, /* which never wait */
	CPU_USES,
};

/* How often work that waits asks again. */
#define GATE_POLL_INTERVAL (200 * MILLISECOND)

/* Replaces the credit of @use. Whatever any use spends from now on comes out of it. */
void cpu_gate_grant(enum cpu_use use, int64_t credit);

/* Lifts the limit until the next grant. */
void cpu_gate_lift(void);

void cpu_gate_charge(enum cpu_use use, uint64_t time);

/* Whether @use has credit. */
bool cpu_gate_allows(enum cpu_use use);

/* Totals since the start: the time that was charged, and how often cpu_gate_allows() said no. */
uint64_t cpu_gate_charged(enum cpu_use use);
uint64_t cpu_gate_refusals(enum cpu_use use);

/* A child process that is stopped by a signal while its use has no credit. */
struct gated_process {
	enum cpu_use use;
	uint64_t cpu_time; /* that has been charged */
	bool is_paused;
};

/* Charges what @pid has used since the last call, and returns that. */
uint64_t gated_process_charge(struct gated_process *process, pid_t pid);

/* Pauses or resumes the process, as its credit demands. */
void gated_process_pace(struct gated_process *process, int pidfd);

/* A stretch of one thread's time that can neither wait nor pause. */
struct ungated_work {
	struct ungated_work *next;
	clockid_t clock;
	uint64_t began;
};

/* The thread calls both. */
void ungated_work_begin(struct ungated_work *work);
void ungated_work_end(struct ungated_work *work);

/* The time of all such work so far, whether it has ended or not. */
uint64_t ungated_work_time(void);

/*
 * The daemon's side of one child of the helper. Its limits count CPU time, and time in which it is
 * blocked, but never time in which it waits for a CPU: on a starved host a child is only late. One
 * thread at a time may use a child. Beside other errors, these functions return:
 *
 *   -EPIPE      it has been killed, or has crashed
 *   -ETIMEDOUT  it has been blocked for longer than its timeout
 *   -ETIME      a reader has used SANDBOX_SECONDS of CPU time
 *   -ENOBUFS    a reader must make room for the others
 *   -ECANCELED  the helper's deadline has passed, or a reader that must not pause had to
 */
#pragma once

#include "symbolize/sandbox/cpu_gate.h"
#include "symbolize/sandbox/helper.h"
#include "symbolize/sandbox/reader_budget.h"

/* A zeroed child is stopped. It must not be moved while it runs. */
struct child {
	struct helper *helper; /* NULL while it is stopped */
	enum helper_role role;
	int socket;
	int pidfd;
	pid_t pid;
	uint64_t timeout; /* how much longer it may be blocked; the caller sets it for each step */
	struct gated_process gate; /* a reader's; its time is still valid after child_stop() */
	const _Atomic bool *must_not_pause; /* or NULL */
	uint64_t checked_at;
	struct memory_claim memory;
};

/*
 * The child gets @files, of which any may be -1. A reader first waits for the CPU limit; its gate's
 * use and @must_not_pause may be set before. Call child_stop() whether this fails or not.
 */
int child_start(struct child *child, struct helper *helper, enum helper_role role, const int *files,
		size_t count);

/* For a reader between two requests. It claims no memory, and may be moved. */
void child_park(struct child *child);

/* Goes on with a parked reader, as child_start() does with a new one. */
int child_resume(struct child *child, struct child parked);

/* Kills the child if it runs. */
void child_stop(struct child *child);

/* Waits until its socket can be read. Past *@deadline, it returns -ECANCELED. */
int child_wait(struct child *child, const _Atomic uint64_t *deadline);

/* Each transfers exactly @size bytes. */
int child_read(struct child *child, void *data, size_t size);
int child_write(struct child *child, const void *data, size_t size);

/*
 * Tells from a wait's named frames what the kernel cannot: whether a futex or a poll stands for a
 * lock, a condition, a sleep or a child.
 */
#pragma once

#include "bpf/abi/wait.h"
#include "proto/profile/profile.h"

/* Remembers what each function has said. Start it zeroed, but for @profile. */
struct wait_frames {
	const struct profile *profile;
	struct u64_vector verdicts; /* by function */
};

void wait_frames_deinit(struct wait_frames *frames);

struct wait_meaning {
	enum wait_reason reason;
	bool is_global_lock; /* of an interpreter */
};

/* For a wait on a futex. The reason is WAIT_OTHER if no frame tells. */
struct wait_meaning futex_meaning(struct wait_frames *frames, const struct profile_sample *sample);

/* For a wait in poll or epoll. WAIT_POLL, unless the caller is known to wait for something else. */
enum wait_reason poll_reason(struct wait_frames *frames, const struct profile_sample *sample);

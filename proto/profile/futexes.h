/* Tells from the named frames of a wait on a futex whether it is for a lock, for work, or a sleep.
 */
#pragma once

#include "bpf/abi/wait.h"
#include "proto/profile/profile.h"

/* Remembers what each function has said. Start it zeroed, but for @profile. */
struct futex_frames {
	const struct profile *profile;
	struct u64_vector verdicts; /* by function */
};

void futex_frames_deinit(struct futex_frames *frames);

/* WAIT_OTHER if no frame tells. */
enum wait_reason futex_reason(struct futex_frames *frames, const struct profile_sample *sample);

/* For a wait in poll. WAIT_POLL, unless a runtime stands in for a futex with it. */
enum wait_reason poll_reason(struct futex_frames *frames, const struct profile_sample *sample);

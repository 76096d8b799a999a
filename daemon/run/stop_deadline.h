/*
 * Ends a daemon whose stop takes too long, as when a thread hangs on a disk. The exit status says
 * whether the last windows were saved.
 */
#pragma once

#include <stdint.h>

enum stop_stage {
	STAGE_NAMING,
	STAGE_WRITING,
	STAGE_UNSAVED, /* the disk has refused windows, and the backend has not taken them */
	STAGE_SAVED,
};

/* Arms the timer for @stage of the stop that began at @began. */
void stop_deadline_set(enum stop_stage stage, uint64_t began);

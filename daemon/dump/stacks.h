/* Gives each selected thread its frames, and groups the threads that are alike. */
#pragma once

#include "daemon/dump/dump.h"

/*
 * Lists the threads to show, with their stacks from the profile. @languages has a bit for each enum
 * frame_kind to keep. If it is 0, the frames that tell a reader nothing are left out.
 */
void dump_take_stacks(struct dump *dump, unsigned int languages);

/* Call it once locks and deadlocks are known. */
void dump_group_threads(struct dump *dump);

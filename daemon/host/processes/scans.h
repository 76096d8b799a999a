/*
 * Reads a program's mappings, command line or name from /proc, off the loop. What was read counts
 * only once the records up to that moment have shown that the process was still that program.
 */
#pragma once

#include "daemon/host/processes/processes.h"

/* Each returns whether it is known, or could not be read for @record. If not, a job is at it. */
bool scans_read_maps(struct processes *processes, struct origin *origin,
		     const struct sample_record *record);
bool scans_read_command(struct processes *processes, struct origin *origin,
			const struct sample_record *record);

/* The executable must be known. */
bool scans_read_name(struct processes *processes, struct origin *origin,
		     const struct sample_record *record);

/*
 * Whether a scan of @process may begin now, once records have been lost. There are at most 50 a
 * second, after a burst of 16, and one a second of each process, after a burst of 4.
 */
bool scans_admit(struct processes *processes, struct process *process, uint64_t now);

/* Whether @record needed a scan after a gap, and its process has exited or run another program. */
bool scans_are_too_late(struct processes *processes, const struct origin *origin,
			const struct sample_record *record);

/* Notes that a read from /proc has failed with @err. No failure is final. */
void scans_back_off(struct backoff *backoff, uint64_t now, int err);

/* Takes the job of an EVENT_SCAN. */
void scans_apply(struct processes *processes, void *job);

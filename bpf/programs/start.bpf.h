/*
 * Sends how the current process was started, from which the daemon names its program. A short
 * process is gone from /proc before the daemon could look. The environment is not read.
 */
#pragma once

#include "bpf/programs/maps.bpf.h"

/* Copies up to @limit bytes of a range, and returns their number. */
INLINE uint64_t start_part_read(uint8_t *to, uint64_t start, uint64_t end, uint64_t limit)
{
	uint64_t size = end - start;

	OPAQUE(size);
	if (size > limit)
		size = limit;
	return bpf_probe_read_user(to, size, (const void *)start) ? 0 : size;
}

GLOBAL int start_send(uint32_t slot)
{
	struct scratch *scratch = array_get(&scratches, slot);
	struct task_struct *task = (void *)bpf_get_current_task();
	struct mm_struct *mm = BPF_CORE_READ(task, mm);
	struct process_start *start;
	uint64_t size, path_size;
	uint8_t *parts;

	/* The other half of the ring is kept for samples. */
	if (!scratch || ring_used() > config.ring_size / 2)
		return 0;
	start = &scratch->start.start;
	parts = scratch->start.parts;
	start->arguments_start = BPF_CORE_READ(mm, arg_start);
	start->arguments_end = BPF_CORE_READ(mm, arg_end);
	start->path_start = BPF_CORE_READ(mm, env_end);

	size = start_part_read(parts, BPF_CORE_READ(mm, start_stack), start->arguments_start,
			       START_POINTERS_SIZE);
	start->pointers_size = size;
	path_size = bpf_probe_read_user_str(parts + size, START_PATH_SIZE,
					    (const void *)start->path_start);
	OPAQUE(path_size);
	if (path_size > START_PATH_SIZE)
		return 0;
	start->path_size = path_size;
	size += path_size;
	start->arguments_size = start_part_read(parts + size, start->arguments_start,
						start->arguments_end, START_ARGUMENTS_SIZE);
	size += start->arguments_size + offsetof(struct start_record, parts);
	OPAQUE(size);
	if (size <= sizeof(struct start_record))
		ring_send(scratch, &scratch->start.header, RECORD_START, size);
	return 0;
}

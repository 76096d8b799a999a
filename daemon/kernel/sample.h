/* A sample as the kernel side has sent it, put together from its records. */
#pragma once

#include "base/vector.h"
#include "bpf/abi/abi.h"
#include "daemon/kernel/stack_chunk.h"

struct interpreted_frames {
	VECTOR_FIELDS(struct interpreted_frame);
};

struct sample {
	struct sample_record record;
	struct u64_vector frames; /* the kernel's and then the user's, each from the leaf */

	/* interpreted_end.stop is set if an interpreter's frames were walked. */
	struct interpreted_end interpreted_end;
	struct interpreted_frames interpreted;
	struct u32_vector stack_pointers; /* of the user frames */

	/* While record.stop is STOP_NEED_TABLE: the state to resume from, and the stack copy. */
	struct unwind_state state;
	struct stack_place place;
	struct stack_copy copy;

	struct buffer labels; /* a struct found_labels up to its last label, or empty */
	struct buffer start;  /* a struct process_start and its parts, or empty */

	/* Of a wait: the shares of its weight that count. */
	int64_t asleep;
	int64_t queued;
	int64_t throttled; /* a part of @queued */

	/* If its thread is still waiting, the daemon has to copy its stack. */
	bool is_sleeper;
	uint64_t task;
	uint64_t since;
};

/*
 * Gets each piece of a function's definition at once, since an older sample of another CPU may need
 * it.
 */
struct piece_taker {
	void (*take)(void *context, uint32_t slot, const struct function_piece *piece);
	void *context;
	uint32_t first_slot; /* added to a record's slot, to keep samplers apart */
};

void sample_destroy(struct sample *sample);
size_t sample_memory(const struct sample *sample);

/* Gives @to, which has only its kernel frames, the finished user stack and the labels of @from. */
void sample_take_over(struct sample *to, const struct sample *from);

/* Takes any record that comes before a sample's own, except a cgroup's. */
void sample_add_part(struct sample *sample, const struct record_header *header, size_t size,
		     struct piece_taker taker);

/* Takes the sample's last record, RECORD_SAMPLE, and the frames that follow it. */
void sample_complete(struct sample *sample, const struct sample_record *record, size_t size,
		     int64_t clock_offset);

/* The kernel gives return addresses, which may lie past the end of the calling function. */
static inline uint64_t sample_kernel_address(const struct sample *sample, size_t frame)
{
	return sample->frames.items[frame] - (frame > 0);
}

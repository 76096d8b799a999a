/*
 * What the walkers of interpreters share. Like them it compiles both for BPF and for the host. The
 * file that includes bpf/runtimes/walkers.h defines WALKER, which marks a function that is not
 * inlined, the scalar type walk_handle, and:
 *
 *   struct runtime_walk *walk_of(walk_handle handle);
 *   bool target_read(void *to, uint64_t size, uint64_t address);
 *   bool piece_send(walk_handle handle, struct runtime_walk *walk, uint64_t size);
 *   bool frames_send(walk_handle handle, struct runtime_walk *walk, uint64_t count);
 *   uint64_t *defined_keys(uint64_t key);   the KEY_WAYS places where @key may be kept
 *
 * For the walkers that follow instructions, it also defines what bpf/unwind/code_scan.h asks for.
 *
 * A WALKER returns an int, so one that finds an address leaves it in the walk. The kernel allows 8
 * nested calls with 512 bytes of stack between them, which scripts/check_bpf_limits.c enforces. A
 * runtime's step is the fourth.
 */
#pragma once

#include "bpf/runtimes/state.h"

#define TARGET_PAGE_SIZE 4096UL

/* pthread_self() is the thread pointer on x86-64, and less than this below it on arm64. */
#define MAX_THREAD_BLOCK_SIZE 4096

/* Bounds the time in the interrupt. A read costs one, and FAULT_COST more if it faults. */
#define READ_BUDGET (16L * MAX_INTERPRETED_FRAMES)
#define FAULT_COST 15

/* Each piece costs one, and one more for every 512 bytes. */
#define PIECE_BUDGET 2048

/* Defines name(), which repeats @step until it returns other than 0, or 4,096 times. */
#define DEFINE_REPETITION(name, step)                        \
	WALKER int name##_round(walk_handle handle)          \
	{                                                    \
		int result = 0;                              \
		for (uint32_t i = 0; i < 64 && !result; i++) \
			result = step(handle);               \
		return result;                               \
	}                                                    \
	INLINE int name(walk_handle handle)                  \
	{                                                    \
		int result = 0;                              \
		for (uint32_t i = 0; i < 64 && !result; i++) \
			result = name##_round(handle);       \
		return result;                               \
	}

/* Defines NAME_prepare() for a runtime whose frames are not on the native stack. */
#define DEFINE_SIDE_WALK(name)                        \
	INLINE int name##_prepare(walk_handle handle) \
	{                                             \
		(void)handle;                         \
		return 0;                             \
	}

/*
 * A page may be absent for a moment, as when a fork copies it. A failed read marks the definition
 * as incomplete, so that it is sent again.
 */
INLINE bool walk_read(struct runtime_walk *walk, void *to, uint64_t size, uint64_t address)
{
	if (--walk->read_budget >= 0 && target_read(to, size, address))
		return true;
	walk->read_budget -= FAULT_COST;
	walk->is_definition_whole &= address < TARGET_PAGE_SIZE;
	return false;
}

/* 0 if it cannot be read. */
INLINE uint64_t word_at(struct runtime_walk *walk, uint64_t address)
{
	return walk_read(walk, &walk->word, sizeof(walk->word), address) ? walk->word : 0;
}

/* Reads an object whose size is not known yet, so the part on a next page may be missing. */
INLINE bool object_fetch(struct runtime_walk *walk, uint64_t address, uint64_t size)
{
	uint64_t on_page = TARGET_PAGE_SIZE - address % TARGET_PAGE_SIZE;

	OPAQUE(size);
	if (address % 8 || address < TARGET_PAGE_SIZE || size > OBJECT_SIZE)
		return false;
	if (walk_read(walk, walk->object, size, address))
		return true;
	OPAQUE(on_page);
	return on_page <= OBJECT_SIZE && walk_read(walk, walk->object, on_page, address);
}

WALKER int object_read(walk_handle handle, uint64_t address, uint64_t size)
{
	struct runtime_walk *walk = walk_of(handle);

	return walk && object_fetch(walk, address, size);
}

#define OBJECT_FIELD(items, offset)                                 \
	({                                                          \
		uint64_t index_ = (offset) / sizeof(*(items));      \
		OPAQUE(index_);                                     \
		(items)[index_ % (OBJECT_SIZE / sizeof(*(items)))]; \
	})

#define object_word(walk, offset) OBJECT_FIELD((walk)->object_words, offset)
#define object_half(walk, offset) OBJECT_FIELD((walk)->object_halves, offset)
#define object_byte(walk, offset) OBJECT_FIELD((walk)->object, offset)

/* Mixes the object's bytes from @start, a multiple of 8, up to @end into the walk's key. */
WALKER int object_mix(walk_handle handle, uint64_t start, uint64_t end)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return 0;
	for (uint32_t i = 0; i < OBJECT_SIZE / 8 && start < end; i++, start += 8) {
		uint64_t word = object_word(walk, start);

		if (end - start < 8) {
			walk->key = key_mix(walk->key, word << (64 - 8 * (end - start)));
			break;
		}
		walk->key = key_mix(walk->key, word);
	}
	return 0;
}

/* Mixes in as much of a text as any name can show. Returns false if it cannot be read. */
WALKER int text_mix(walk_handle handle, uint64_t address, uint64_t size)
{
	struct runtime_walk *walk = walk_of(handle);

	for (uint64_t done = 0; walk && done < 4UL * MAX_PART_CHARACTERS && done < size;
	     done += OBJECT_SIZE) {
		uint64_t taken = size - done;

		OPAQUE(taken);
		if (taken > OBJECT_SIZE)
			taken = OBJECT_SIZE;
		if (!walk_read(walk, walk->object, taken, address + done))
			return false;
		object_mix(handle, 0, taken);
	}
	return true;
}

/*
 * The record of sent keys spans too many pages for the TLB, so each walk has the recent ones in one
 * page. They are marked with the record's epoch.
 */
INLINE bool key_was_sent(struct runtime_walk *walk, uint64_t key)
{
	uint64_t index = key >> 48, marked = key + walk->epoch * GOLDEN, *recent;
	const uint64_t *ways;

	OPAQUE(index);
	recent = &walk->recent_keys[index % RECENT_KEYS];
	if (walk->epoch && *recent == marked)
		return true;
	ways = defined_keys(key);
	for (uint32_t i = 0; ways && i < KEY_WAYS; i++) {
		if (ways[i] == key) {
			*recent = marked;
			return true;
		}
	}
	return false;
}

/* Finishes walk->key. Returns whether the daemon has the function's definition. */
WALKER int key_is_defined(walk_handle handle)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return false;
	walk->key |= FIRST_FUNCTION_KEY;
	if (key_was_sent(walk, walk->key))
		return true;
	walk->is_definition_whole = true;
	walk->is_definition_lost = false;
	return false;
}

/* Sends the first @size bytes of the walk's piece. */
INLINE void piece_emit(walk_handle handle, struct runtime_walk *walk, uint64_t size)
{
	walk->piece.piece.key = walk->key;
	walk->piece.piece.size = size;
	walk->piece_budget -= 1 + (int64_t)(size / 512);
	walk->is_definition_lost = walk->piece_budget < 0 || !piece_send(handle, walk, size);
}

/* Returns false if the bytes cannot be read. */
WALKER int piece_add(walk_handle handle, uint64_t address, uint64_t size)
{
	struct runtime_walk *walk = walk_of(handle);

	if (!walk || walk->is_definition_lost)
		return true;
	OPAQUE(size);
	if (size > PIECE_SIZE)
		size = PIECE_SIZE;
	if (!walk_read(walk, walk->piece.piece.bytes, size, address))
		return false;
	piece_emit(handle, walk, size);
	return true;
}

/* Sends as much of a part as its limit allows. Returns false if it cannot be read. */
WALKER int part_add(walk_handle handle, uint64_t part, uint64_t detail, uint64_t address,
		    uint64_t size)
{
	uint64_t limit = MAX_PART_CHARACTERS * (detail == 2 || detail == 4 ? detail : 1);
	struct runtime_walk *walk = walk_of(handle);

	if (!walk)
		return false;
	walk->piece.piece.part = part;
	walk->piece.piece.detail = detail;
	if (part < PART_LINES && size > limit)
		size = limit;
	for (uint64_t done = 0; done < (uint64_t)MAX_PART_PIECES * PIECE_SIZE; done += PIECE_SIZE) {
		if (!piece_add(handle, address + done, size - done))
			return false;
		if (size - done <= PIECE_SIZE)
			break;
	}
	return true;
}

/*
 * Returns whether the definition was whole and had room. If not, it is sent again when its function
 * is next seen.
 */
WALKER int definition_end(walk_handle handle, uint64_t first_line)
{
	struct runtime_walk *walk = walk_of(handle);
	uint64_t *ways;

	if (!walk || walk->is_definition_lost)
		return false;
	walk->piece.piece.part = PART_END;
	walk->piece.piece.detail = first_line;
	piece_emit(handle, walk, 0);
	ways = defined_keys(walk->key);
	if (!ways || walk->is_definition_lost || !walk->is_definition_whole)
		return false;
	for (uint32_t i = KEY_WAYS - 1; i; i--)
		ways[i] = ways[i - 1];
	ways[0] = walk->key;
	return true;
}

/* frame_add(), for where a call would be much of a frame's cost. */
INLINE int frame_push(walk_handle handle, struct runtime_walk *walk, uint64_t key,
		      uint64_t position)
{
	uint64_t index = walk->depth;

	if (index >= MAX_INTERPRETED_FRAMES)
		return STOP_TOO_DEEP;
	if (index - walk->sent == FRAMES_PER_RECORD) {
		if (!frames_send(handle, walk, FRAMES_PER_RECORD))
			return STOP_BUSY;
		walk->sent = index;
	}
	walk->depth = index + 1;
	OPAQUE(index);
	walk->frames.frames[index % FRAMES_PER_RECORD] = (struct interpreted_frame){
		.key = key, .position = position < POSITION_UNKNOWN ? position : POSITION_UNKNOWN
	};
	return STOP_NONE;
}

/* Returns an enum stop. */
WALKER int frame_add(walk_handle handle, uint64_t key, uint64_t position)
{
	struct runtime_walk *walk = walk_of(handle);

	return walk ? frame_push(handle, walk, key, position) : STOP_BUSY;
}

INLINE struct interpreted_frame *last_frame(struct runtime_walk *walk)
{
	uint64_t index = walk->depth - 1;

	OPAQUE(index);
	return &walk->frames.frames[index % FRAMES_PER_RECORD];
}

/* Marks the last frame as the outermost of its native call. An empty run is ignored. */
INLINE void run_end(struct runtime_walk *walk, uint64_t anchor)
{
	struct interpreted_frame *frame = last_frame(walk);

	if (!walk->depth || frame->ends_run)
		return;
	frame->ends_run = true;
	frame->anchor = anchor;
}

/*
 * Ends a run that lies on the native stack, whose walk goes on at the frame record at @record.
 * Returns an enum stop.
 */
INLINE int run_hand_back(struct runtime_walk *walk, uint64_t record)
{
	uint64_t index = walk->runs;

	if (index >= MAX_RUNS)
		return STOP_TOO_DEEP;
	run_end(walk, record);
	walk->runs++;
	OPAQUE(index);
	walk->run_anchors[index % MAX_RUNS] = record;
	return STOP_NONE;
}

/*
 * The same for a run that may have no frame record. It began at the stack pointer @start, its
 * return address is at @slot, and its caller has @fp. It takes two places among the runs.
 */
INLINE int run_return(walk_handle handle, struct runtime_walk *walk, uint64_t start, uint64_t slot,
		      uint64_t fp)
{
	uint32_t exit = run_exit_pack(start, slot, fp);

	return frame_add(handle, KEY_NONE, exit)		   ?:
		       run_hand_back(walk, slot | ANCHOR_HAS_EXIT) ?:
								     run_hand_back(walk, exit);
}

/* Brent's cycle detection. On a cycle, only as many frames are kept as the cycle is long. */
INLINE bool chain_has_cycle(struct runtime_walk *walk, uint64_t link)
{
	if (link == walk->checkpoint) {
		walk->end.depth = walk->depth - walk->depth_at_checkpoint;
		return true;
	}
	if (!(walk->links & (walk->links + 1))) {
		walk->checkpoint = link;
		walk->depth_at_checkpoint = walk->depth;
	}
	walk->links++;
	return false;
}

/* The cache entry for the result of a search, under a key that identifies the thread or process. */
INLINE struct search_result *search_cache_entry(struct runtime_walk *walk, uint64_t key)
{
	walk->search_key = key;
	OPAQUE(key);
	return &walk->search_cache[key % SEARCH_CACHE_SIZE];
}

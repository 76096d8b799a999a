/* The walkers of interpreters, built for the host, over a buffer that stands for a process. */
#pragma once

#include "base/alloc.h"
#include "bpf/runtimes/state.h"
#include "bpf/unwind/code_scan_state.h"
#include "daemon/host/runtimes/definitions.h"

#define TARGET_START 0x10000UL

struct target {
	struct buffer memory; /* from TARGET_START */
	uint64_t absent;      /* a read from here fails */
	size_t reads;
	size_t piece_room; /* how many more the ring takes */
	struct runtime_walk walk;
	struct code_scan scan;
	uint64_t defined[KEY_SETS][KEY_WAYS];

	struct counters counters;
	struct definitions definitions;
	VECTOR(struct interpreted_frame) frames;
	struct interpreted_end end;
};

/* As in the kernel, a read is told nothing but an address. */
static struct target *current_target;

#define WALKER static

typedef struct target *walk_handle;

static struct runtime_walk *walk_of(walk_handle target)
{
	return &target->walk;
}

/* A test may define TARGET_READ to stand for the process's memory in another way. */
#ifdef TARGET_READ
static bool target_read(void *to, uint64_t size, uint64_t address)
{
	current_target->reads++;
	return TARGET_READ(to, size, address);
}
#else
static bool target_read(void *to, uint64_t size, uint64_t address)
{
	const struct buffer *memory = &current_target->memory;
	uint64_t offset = address - TARGET_START;
	bool is_there = offset <= memory->count && size <= memory->count - offset &&
			address != current_target->absent;

	current_target->reads++;
	if (size && is_there)
		memcpy(to, memory->items + offset, size);
	else
		memset(to, 0, size);
	return is_there || !size;
}
#endif

static uint64_t target_word(uint64_t address)
{
	uint64_t word;

	target_read(&word, sizeof(word), address);
	return word;
}

static struct code_scan *code_scan_of(walk_handle target)
{
	return &target->scan;
}

static bool code_read(walk_handle target, uint64_t address, uint8_t *to)
{
	(void)target;
	return target_read(to, CODE_LINE, address);
}

static bool piece_send(walk_handle target, struct runtime_walk *walk, uint64_t size)
{
	if (!target->piece_room || size != walk->piece.piece.size)
		return false;
	target->piece_room--;
	definitions_take(&target->definitions, 0, &walk->piece.piece);
	return true;
}

static bool frames_send(walk_handle target, struct runtime_walk *walk, uint64_t count)
{
	for (size_t i = 0; i < count; i++)
		vector_push(&target->frames, walk->frames.frames[i]);
	target->end = walk->frames.end;
	return true;
}

static uint64_t *defined_keys(uint64_t key)
{
	return current_target->defined[(key >> 32) % KEY_SETS];
}

#include "bpf/runtimes/walkers.h"

#define LISTED(position) 0

/* The layout of a version that has no table of offsets of its own. */
static inline struct runtime python_of(uint32_t minor)
{
	static const struct {
		uint32_t version;
		bool is_free_threaded;
		uint16_t code_size[2];
		struct python_layout layout;
	} rows[] = {
#include "symbolize/runtimes/python_layouts.h"
	};

	return (struct runtime){ .kind = RUNTIME_PYTHON,
				 .version = rows[minor - 9].version,
				 .python = rows[minor - 9].layout };
}

#define RUBY_VERSIONS 5

static inline struct runtime ruby_of(uint32_t index)
{
	static const struct {
		uint32_t version;
		struct ruby_layout layout;
	} rows[RUBY_VERSIONS] = {
#include "symbolize/runtimes/ruby_layouts.h"
	};

	return (struct runtime){ .kind = RUNTIME_RUBY,
				 .version = rows[index].version,
				 .ruby = rows[index].layout };
}

static inline struct target *target_create(struct runtime runtime)
{
	struct target *target = NEW(struct target);

	target->walk.runtime = runtime;
	target->walk.seed = 1;
	target->piece_room = SIZE_MAX;
	target->definitions = (struct definitions){ .memory_limit = MIB,
						    .counters = &target->counters,
						    .defined = target->defined[0] };
	return target;
}

static inline void target_destroy(struct target *target)
{
	definitions_deinit(&target->definitions);
	vector_free(&target->frames);
	vector_free(&target->memory);
	free(target);
}

/* Returns how the walk ended, or STOP_NONE if it had nothing to say. */
static inline enum stop target_walk(struct target *target)
{
	current_target = target;
	target->frames.count = target->reads = 0;
	target->end = (struct interpreted_end){};
	runtime_prepare(target, &target->walk);
	runtime_walk(target, &target->walk);
	return target->end.stop;
}

/*
 * Chooses allocations and remembers them. An allocator's functions have no argument for state, so
 * this library, unlike the daemon, has globals. Nothing here locks or allocates.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "bpf/abi/heap_notice.h"
#include "preload/table.h"

#define EXPORTED __attribute__((visibility("default")))
#define RARE __attribute__((noinline))

#pragma GCC visibility push(hidden)

/* The bytes that this thread may still allocate without a thought. */
extern __thread size_t free_bytes __attribute__((tls_model("initial-exec")));

/* Returns false if sampler_weigh() has to see this allocation. */
static inline bool sampler_passes(size_t size)
{
	return LIKELY(size <= free_bytes) && (free_bytes -= size, true);
}

/* What an allocation stands for. It has no bytes if it is not chosen. */
struct heap_amount sampler_weigh(size_t size);

static inline struct heap_amount sampler_count(size_t size)
{
	return sampler_passes(size) ? (struct heap_amount){} : sampler_weigh(size);
}

/* Tells of a block, unless that is NULL or was not chosen. Returns @block. */
void *sampler_note(void *block, struct heap_amount amount);

/* A block is forgotten before it is freed, since another thread may get its address at once. */
struct remembered sampler_forget(const void *block);
void sampler_note_free(struct remembered remembered);

/* Counts a free and an allocation of the whole @size; or, if that has failed, keeps @block. */
void *sampler_note_move(const void *block, struct remembered old, void *moved, size_t size);

/* A trial, before sampler_start(), tells whether a call comes through a function that counts. */
static inline void sampler_trial_begin(void)
{
	free_bytes = SIZE_MAX;
}

static inline bool sampler_trial_has_counted(void)
{
	return free_bytes != SIZE_MAX;
}

/* Call it once. @is_in_use says whether the program's malloc comes through here. */
void sampler_start(bool is_in_use);

bool sampler_is_silent(void);

/* Sends @last. After that, the library makes no system call. */
void sampler_fall_silent(enum heap_notice_type last);

#pragma GCC visibility pop

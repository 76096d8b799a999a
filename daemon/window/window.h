/* The samples of one stretch of time, summed by thread and stack, in a profile that lacks names. */
#pragma once

#include "daemon/host/files/mapping.h"
#include "daemon/host/files/name_settings.h"
#include "daemon/host/processes/jits.h"
#include "daemon/host/processes/kernel_code.h"
#include "daemon/host/runtimes/definitions.h"
#include "daemon/host/runtimes/weave.h"
#include "daemon/labels/thread_labels.h"
#include "daemon/window/allocations.h"
#include "daemon/window/frame_table.h"
#include "daemon/window/holders.h"
#include "proto/profile/kinds.h"
#include "proto/push/series.h"

/* A location that waits for its name. It holds its file or its JIT; the kernel's have neither. */
struct unnamed {
	union {
		struct file *file;
		struct jit *jit;
	};
	uint64_t offset;
	uint64_t moment; /* in a JIT */
	uint32_t location;
};

struct unnamed_vector {
	VECTOR_FIELDS(struct unnamed);
};

struct window_settings {
	enum kind kind;
	uint64_t period;
	size_t memory_limit;
	bool kernel_is_hidden;			 /* it has no names, so its time is one frame */
	const struct label_vector *other_labels; /* for samples of no known process */
	struct counters *counters;
	const struct name_settings *names;
	const struct file *vdso;
	struct kernel_code *kernel_code;
	bool keeps_moments;
};

/* The mapping that a segment of a file has been given in a window's profile. */
struct placed_segment {
	uint64_t serial;
	const struct code_segment *segment;
	uint32_t mapping;
};

#define PLACED_SEGMENTS 16

/* All that the labels of a thread's sample depend on, but for its activity and its own labels. */
struct thread_key {
	uint64_t labelling; /* its serial, or 0 */
	uint32_t pid;
	uint32_t tid;
	union comm comm;
	union comm thread_name;
	uint64_t is_compat;
};

struct remembered_labels {
	struct thread_key key;
	uint32_t label_set; /* plus 1, or 0 */
};

#define REMEMBERED_LABELS 64

/* The location of an interpreted frame, which spares the searches for its function and its line. */
struct remembered_frame {
	uint64_t key; /* mixed with the count of replaced definitions; or 0 */
	uint32_t position;
	uint32_t location;
};

#define REMEMBERED_FRAMES 2048

struct window {
	const struct window_settings *settings;
	struct profile *profile; /* NULL in one that is left only for its jobs */
	uint64_t started;
	uint64_t closed;			       /* or 0 */
	struct frame_table frames;		       /* numbered as the profile's locations */
	struct placed_segment placed[PLACED_SEGMENTS]; /* the last ones, by serial */
	struct remembered_labels labels[REMEMBERED_LABELS]; /* by tid */
	struct remembered_frame *interpreted;		    /* a direct-mapped cache, or NULL */
	struct unnamed_vector unnamed;
	struct unnamed_vector unnamed_in_kernel;
	struct unnamed_vector unnamed_in_jits;
	size_t jobs;	       /* that are naming its locations */
	bool kernel_is_due;    /* its kernel locations are not to wait until it closes */
	uint64_t naming_since; /* when it had all its samples; or 0 */
	bool is_hurried;       /* it waits for no DWARF */
	size_t names_without_dwarf;
	bool was_thinned; /* by the CPU limit */
	size_t names_late;
	bool has_oom_kill;
	struct u32_vector stack;
	struct u64_vector main_votes; /* by mapping */

	struct u64_vector ticks; /* of wall time: by sample, how often the timer found it busy */
	struct holders holders;
	struct live_allocations allocations;
	struct live_bytes_list live; /* when it closed */
	struct heap_owners owners;
	uint64_t claimed; /* by programs, in bytes and objects together */
};

/* A sample whose walk has ended. */
struct finished_sample {
	const struct sample *sample;
	struct mapping *const *mappings; /* for each user frame; NULL for a leaf in unknown code */
	const struct label_vector *labels; /* of its process */
	uint64_t labelling; /* the serial of those, or 0 for the window's other labels */
	const struct thread_labels *thread_labels;
	const char *executable;
	struct jit *jit; /* or NULL */

	const struct woven_stack *woven; /* or NULL, if it has only native frames */
	const struct definitions *definitions;
	enum runtime_kind runtime;
};

struct window *window_create(const struct window_settings *settings);

/* Ends it at @time. */
void window_close(struct window *window, uint64_t time);

/* Frees the window, whose locations must all be named, and returns its profile. */
struct profile *window_finish(struct window *window);

size_t window_memory(const struct window *window);

/* @window may be NULL. */
static inline bool window_is_open(const struct window *window)
{
	return window && !window->closed;
}

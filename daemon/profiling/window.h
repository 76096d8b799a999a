/* The samples of one stretch of time, summed by thread and stack, in a profile that lacks names. */
#pragma once

#include "daemon/files/mapping.h"
#include "daemon/processes/cgroups.h"
#include "daemon/sampling/timeline.h"
#include "proto/series.h"

/* A location that waits for its name. It holds its file, which is NULL for the kernel. */
struct unnamed {
	struct file *file;
	uint64_t offset;
	uint32_t location;
};

struct unnamed_vector {
	VECTOR_FIELDS(struct unnamed);
};

struct window_settings {
	uint64_t period;
	size_t memory_limit;
	bool kernel_is_hidden;		   /* it has no names, so its time is one frame */
	const struct label_vector *labels; /* for every sample */
	struct counters *counters;
};

struct window {
	const struct window_settings *settings;
	struct profile *profile;
	uint64_t started;
	struct interner frames; /* numbered as the profile's locations */
	struct unnamed_vector unnamed;
	struct unnamed_vector unnamed_in_kernel;
	size_t jobs; /* that are naming its locations */
	struct u32_vector stack;
	struct u64_vector main_votes; /* by mapping */
};

/* A sample whose walk has ended. */
struct finished_sample {
	const struct sample *sample;
	struct mapping *const *mappings; /* for each user frame; NULL for a leaf in unknown code */
	const struct cgroup_set *cgroups;
	const char *executable;
};

struct window *window_create(const struct window_settings *settings);

/* Frees the window, whose locations must all be named, and returns its profile. */
struct profile *window_finish(struct window *window);

/* Whether a frame at @pc in @mapping would have to be named from the file. */
bool window_lacks_name(const struct window *window, const struct mapping *mapping, uint64_t pc);

void window_add(struct window *window, const struct finished_sample *finished);
void window_add_lost(struct window *window, uint64_t count);

/* Names a location in a file from @names, which may lack it. */
void window_name(struct window *window, const struct unnamed *unnamed,
		 const struct name_list *names);

/* @function is NULL if there is none. */
void window_name_kernel(struct window *window, uint32_t location, const char *function,
			const char *module);

size_t window_memory(const struct window *window);

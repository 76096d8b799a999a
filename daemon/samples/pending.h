/* A sample between the timeline and its window, and what its stages work with. */
#pragma once

#include "daemon/host/host.h"
#include "daemon/host/processes/program_labels.h"
#include "daemon/window/window.h"

/* A sample goes through these in order. It waits in a stage until a job has brought what it needs.
 */
enum stage {
	STAGE_SELECT,	      /* decide whether it is wanted */
	STAGE_MAPPINGS,	      /* get its process's mappings */
	STAGE_RUNTIME,	      /* check its interpreted frames against them */
	STAGE_MEMORY,	      /* let its kind read what the kernel side could not */
	STAGE_FRAMES,	      /* check its native frames, and unwind the rest from its stack copy */
	STAGE_MORE_MEMORY,    /* the frames may have shown an interpreter, or labels */
	STAGE_SCRIPTS,	      /* get the outlines of the scripts that its thread runs */
	STAGE_ASSEMBLIES,     /* get the names of its methods from .NET's assemblies */
	STAGE_CONTEXT_SEARCH, /* look for OpenTelemetry's context in its process */
	STAGE_CONTEXT_KEYS,   /* get the names of its thread's attributes */
	STAGE_LABELS,	      /* get its container's name, its program's, and its command line */
	STAGE_PUBLISHED_NAME, /* get the name that its process publishes */
	STAGE_DONE,
};

enum sample_verdict {
	VERDICT_WANTED,
	VERDICT_UNWANTED,
	VERDICT_WITHHELD, /* an exclusion depends on what is not known, so only its weight counts */
};

#define WITHHELD_NAME "[withheld]"

/* A long wait, for a table or a scan. The sample is left alone until *@counter has changed. */
struct parking {
	const uint32_t *counter; /* or NULL */
	uint32_t seen;
};

struct pending_sample {
	struct sample *sample;
	struct space *space; /* as it was at the sample's moment */
	enum stage stage;
	struct parking parking;
	enum sample_verdict verdict; /* once it is past STAGE_SELECT */
	bool is_inherited;	     /* its process has an ancestor that was chosen by name */
	bool has_waited; /* so the events up to the horizon have been applied since it came */
	struct published_name *published;     /* by its process, or NULL */
	struct attachment attachment;	      /* if its interpreted frames can be believed */
	VECTOR(struct mapping *) mappings;    /* of the user frames that have been checked */
	uint32_t ancestors[OPENER_RELATIVES]; /* of its process, when it began to wait */
	void *kind_data;		      /* for its kind's hooks */
	size_t memory;
};

/* What a kind of profile adds to the stages. Each may be NULL, and gets the kind's state. */
struct sample_hooks {
	/* Returns false to wait. */
	bool (*read_memory)(void *state, struct pending_sample *pending);
	/* Settles the sample's weight, just before it goes into a window. Returns false if it has
	 * none. */
	bool (*weigh)(void *state, struct pending_sample *pending);
	/* Frees kind_data. */
	void (*release)(void *state, struct pending_sample *pending);
};

/* The first of a finisher's windows is its own. The others are extra ones, or NULL. */
#define OPEN_WINDOW 0
#define FIRST_EXTRA_WINDOW 1
#define FINISHER_WINDOWS (FIRST_EXTRA_WINDOW + MAX_EXTRA_WINDOWS)

/* Takes the samples of one sampler through their stages, and into its windows. */
struct finisher {
	struct host *host;
	uint32_t sampler;
	const struct selection *selection;
	const struct string_vector *reserved_keys; /* which no program may set as labels */
	const struct sample_hooks *hooks;
	void *kind_state;

	struct window *windows[FINISHER_WINDOWS]; /* each that is open gets each sample */
	struct window *closing;			  /* or NULL */
	uint64_t closing_time;			  /* it gets the samples up to this */

	VECTOR(struct pending_sample) waiting;
	size_t waiting_memory;
	size_t waiting_limit;
};

#define window_foreach(slot, finisher)                                  \
	for (struct window * *(slot) = (finisher)->windows;             \
	     (slot) < (finisher)->windows + FINISHER_WINDOWS; (slot)++) \
		if (*(slot))

/* The sample's process, or NULL if that has gone or is another program by now. */
struct process *pending_process(const struct finisher *finisher,
				const struct pending_sample *pending);

/* Its set of cgroups, or NULL if that is unknown. The sampler is told its verdict on a new set. */
struct cgroup_set *pending_cgroups(const struct finisher *finisher,
				   const struct pending_sample *pending);

struct program pending_program(const struct finisher *finisher,
			       const struct pending_sample *pending);

/* The labels of its program, as far as they are known. */
const struct labelling *pending_labels(const struct finisher *finisher,
				       const struct pending_sample *pending);

/* The window that the sample counts in, beside the extra ones. */
struct window *pending_target(const struct finisher *finisher,
			      const struct pending_sample *pending);

static inline void pending_park(struct pending_sample *pending, const uint32_t *counter)
{
	pending->parking = (struct parking){ .counter = counter, .seen = *counter };
}

/* The kinds of profile that lsprofd takes, and what each holds. */
#pragma once

#include "proto/profile/profile.h"

enum kind {
	KIND_CPU,
	KIND_WALL,
	KIND_HEAP,
	KIND_MEMORY,
	KIND_COUNT,
};

#define KIND_BIT(kind) (1U << (kind))
#define KIND_MAX_TYPES 4

enum {
	WALL_ALL,
	WALL_BUSY,
	WALL_IDLE,
};

enum {
	HEAP_ALLOCATED_OBJECTS,
	HEAP_ALLOCATED_BYTES,
	HEAP_IN_USE_OBJECTS,
	HEAP_IN_USE_BYTES,
};

/* Labels of a heap's samples: the resident size of their process, and the signal that killed it. */
#define RESIDENT_KEY "resident_bytes"
#define KILLED_KEY "killed_by"

/* In a merge that drops pids, this still tells apart the processes that have a resident size. */
#define RESIDENT_PID_KEY "pprof::resident_pid"

struct type_name {
	const char *name;
	const char *unit;
};

struct kind_entry {
	const char *name;
	const char *pushed_name; /* with the types, it makes the name that Grafana and Parca know */
	struct type_name types[KIND_MAX_TYPES];
	size_t type_count;
	size_t default_type;
	struct type_name period_type;
	bool pushes_all_types; /* else only the default, since each type is a series */
	bool is_level;	       /* its default type is a gauge */
};

extern const struct kind_entry kinds[KIND_COUNT];

/* Each returns KIND_COUNT if there is none. */
enum kind kind_by_name(const char *name);
enum kind kind_by_type(const char *name);

/* Decided by the default sample type. An unknown type counts as CPU. */
enum kind profile_kind(const struct profile *profile);

struct profile *profile_create_of_kind(enum kind kind, uint64_t period);

/* Whether the sample type of this name is a gauge, such as bytes in use or resident. */
bool type_is_level(const char *name);

/* Whether the default type is a gauge. */
bool profile_shows_level(const struct profile *profile);

/*
 * Zeroes what is in use or resident, and drops its resident sizes: those are gauges, which do
 * not add up over time. A killed process keeps them, since only one window has its death.
 */
void profile_forget_levels(struct profile *profile);

/*
 * An address space at one moment: its executable mappings. Forks share it, and so do samples that
 * wait for a table; whoever changes a shared one gets a copy.
 */
#pragma once

#include "base/backoff.h"
#include "bpf/abi.h"
#include "daemon/files/mapping.h"
#include "daemon/labels/rules.h"

/* With what its vectors and texts take. */
#define KEPT_LABELS_COST 512

struct span {
	uint64_t start;
	uint64_t end;
	struct mapping *mapping;
};

/* From the highest address down, since that is the order in which mmap hands them out. */
struct span_vector {
	VECTOR_FIELDS(struct span);
};

struct origin_command {
	struct command_matches matches;
	uint64_t retry_at;
	uint8_t failures;
	bool is_being_read;
	bool is_known; /* or given up on */
};

/* It has no padding. */
struct label_sources {
	uint64_t cgroups; /* the set's version */
	union comm comm;
	uint16_t has_executable;
	uint16_t has_command;
	uint32_t is_kernel;
};

struct kept_labels {
	struct label_sources sources;
	struct labelling labelling;
};

/* What a program began with, shared by all its forks. */
struct origin {
	uint32_t references;
	uint32_t pid;  /* of the eldest process that has it */
	bool is_known; /* its exec was seen, or /proc has been read */
	bool scanning;
	bool is_expected;     /* the kernel side has been told of its executable's interpreter */
	uint64_t retry_at;    /* after a scan has failed */
	struct backoff peeks; /* of its sleepers' memory; only the peeking thread uses it */
	uint64_t born;
	char *executable;	     /* or NULL */
	struct span_vector baseline; /* mappings that are older than any record */
	struct origin_command command;
	struct kept_labels *labels; /* or NULL */
};

struct space {
	uint32_t references;
	struct origin *origin;
	struct span_vector spans; /* over the baseline */
};

/* @generation is the last that a mapping set has been given. */
struct space *space_create(struct files *files, uint32_t pid, bool is_known, uint64_t generation);
void space_unref(struct files *files, struct space *space);
void origin_unref(struct files *files, struct origin *origin);

/* Adds a mapping. Returns whether it took the place of other code. */
bool space_map(struct files *files, struct space **space, const struct map_entry *entry,
	       uint64_t time, uint64_t generation);

/* Gives the origin what opener_scan() has read, less what @space knows from records. */
void space_set_baseline(struct files *files, const struct space *space, struct buffer *text,
			uint64_t time);

/* The span that holds @address, or NULL. */
const struct span *space_find(const struct space *space, uint64_t address);

/* Lists all spans, in ascending order and without overlaps. They are not new references. */
void space_list(const struct space *space, struct span_vector *ret);

static inline struct space *space_ref(struct space *space)
{
	space->references++;
	return space;
}

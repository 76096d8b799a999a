/* One executable mapping, shared by all processes that inherited it, and the way to its file. */
#pragma once

#include "daemon/host/files/backups.h"
#include "daemon/host/files/failures.h"
#include "daemon/host/files/files.h"
#include "daemon/host/files/remap_check.h"
#include "daemon/inspect/proc_maps.h"

/* All mappings and sources. The first two start zeroed. */
struct mappings {
	struct hashmap sources;
	size_t memory; /* with that of the address spaces which have the mappings */
	uint64_t
		last_new_file_at; /* when a fresh mapping was last of a new file, or any was gone */
	struct files *files;
	struct inspector *inspector;
	struct failures *failures;
	struct counters *counters;
	struct remap_checker remap_checker;
	struct backups backups;
};

struct source_key {
	uint64_t device;
	uint64_t inode;
	uint64_t path_hash;
};

/* What mapping records say of a file. It may stand for several files in turn. */
struct source {
	struct source_key key;
	uint32_t references;
	bool opening;
	bool is_ambiguous; /* its device and inode may be those of several files at once */
	bool is_local;

	/* Each mapping made between these times is of this file. */
	struct file *file;
	uint64_t valid_from;
	uint64_t valid_until;

	char path[];
};

/*
 * Memory that may be a copy of a file's code, as tools make to have it in huge pages. Until its
 * first check it has a source even if it is anonymous, so it is not published as generated code.
 */
struct remap_suspect {
	uint64_t start;
	uint64_t end;
	struct mapping *former; /* all of the memory was this mapping of a file; or NULL */
	struct backoff backoff;
	bool is_anonymous;
	bool is_checking;
};

struct mapping {
	uint32_t references;
	uint8_t failures;
	bool opening;
	bool replaces;		     /* other code was there before */
	bool is_shared_memory;	     /* it is anonymous, and yet has an inode */
	struct source *source;	     /* NULL for anonymous memory */
	struct file *file;	     /* NULL until a sample needs it */
	struct remap_suspect *remap; /* or NULL, as it is once a check has decided */
	uint64_t bias;		     /* an address less this is a file offset */
	uint64_t time;
	uint64_t retry_at; /* after a failure to open */
	uint64_t born;	   /* no mapping set up to this generation knows it */
};

/* What turns the file's own addresses in @segment into the process's. */
static inline uint64_t mapping_base(const struct mapping *mapping,
				    const struct code_segment *segment)
{
	return mapping->bias + segment->offset - segment->address;
}

/* Through which thread and addresses a mapping can be opened. */
struct mapping_route {
	struct root_route root;
	uint64_t start;
	uint64_t end;
	uint64_t time; /* of the sample that asks */
	uint32_t pid;
};

struct mapping *mapping_create(struct mappings *mappings, const struct map_entry *entry,
			       uint64_t time);
void mapping_unref(struct mappings *mappings, struct mapping *mapping);

/* Has memory that no sample has met compared with the file around it. @former may be NULL. */
void mapping_suspect_remap(struct mappings *mappings, struct mapping *mapping,
			   const struct map_entry *entry, struct mapping *former);

/*
 * Takes and frees the check of an EVENT_REMAP_CHECK. @is_current says that its process still has
 * the mapping. @generation is the last that a mapping set has been given.
 */
void mapping_take_check(struct mappings *mappings, struct remap_check *check, bool is_current,
			uint64_t generation);

/* Returns whether the mapping has its file, or has failed to get it. If not, a job is at it. */
bool mapping_bind(struct mappings *mappings, struct mapping *mapping,
		  const struct mapping_route *route);

/* Starts to open the file of a bound mapping again, if it is closed. Returns false if it fails. */
bool mapping_reopen(struct mappings *mappings, struct mapping *mapping,
		    const struct mapping_route *route);

/* What the opener is asked for a mapping. */
void mapping_request(const struct mapping *mapping, const struct mapping_route *route,
		     struct open_request *ret);

/* Runtimes map their generated code from these, to have it writable at another address. */
bool path_is_memory_file(const char *path);

/* Frees the sources that no mapping has. */
void sources_sweep(struct mappings *mappings);

static inline struct mapping *mapping_ref(struct mapping *mapping)
{
	mapping->references++;
	return mapping;
}

/*
 * An address space at one moment: its executable mappings. Forks share it, and so do samples that
 * wait for a table; whoever changes a shared one gets a copy.
 */
#pragma once

#include "base/backoff.h"
#include "bpf/abi/abi.h"
#include "daemon/host/files/mapping.h"
#include "daemon/host/processes/published_name.h"
#include "daemon/labels/program_name.h"
#include "daemon/labels/service_names.h"

/* The memory that kept labels are counted as, with their vectors and texts. */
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
	struct backoff backoff;
	bool is_being_read;
	bool is_known;
};

struct origin_name {
	union comm comm; /* as its exec set it, or empty if that was not seen */
	struct program_name known;
	uint32_t version; /* changes with @known, and is 0 until that has been set */
	struct backoff backoff;
	bool is_being_read;
};

/* What a program's labels were made from. It is compared by bytes, and has no padding. */
struct label_sources {
	uint64_t cgroups; /* the set's version */
	union comm comm;
	uint16_t has_executable;
	uint16_t has_command;
	uint32_t is_kernel;
	uint64_t name_version;
	struct published_name *published; /* or NULL; kept labels hold a reference */
};

struct kept_labels {
	struct label_sources sources;
	struct labelling labelling;
	struct service_names services; /* made when a selection first asks */
};

/*
 * What was known of a process before records were lost. A scan confirms each mapping or drops it.
 * Samples from before the scan's last gap have only the mappings that it has confirmed.
 */
struct recheck {
	struct span_vector former; /* until the scan */
	char *former_executable;   /* or NULL */
	uint64_t gap_start;	   /* of the first gap that it covers, or 0 */
	uint64_t gap_end;	   /* of the last */
	uint64_t gone_by;	   /* when a scan last found the process gone, or 0 */
};

enum startup_phase {
	STARTUP_OVER,	/* or its exec was not seen */
	STARTUP_KERNEL, /* the kernel maps the executable, any dynamic loader, and then the vDSO */
	STARTUP_LOADER, /* the loader maps libraries, and none can call dlopen() before libc */
};

/*
 * The files that a program maps as it starts, up to libc. They are never unloaded, so lost records
 * can have changed them only by an exec.
 */
struct startup {
	enum startup_phase phase;
	uint64_t end;			  /* when the last of them was mapped, or 0 */
	struct process_identity identity; /* of a process that is known to have them, or zero */
};

/* Executable memory that records have told of; see moved_code.h. */
struct memory_code {
	uint64_t next_probe_at;
	uint64_t mapped_at; /* the first since the last probe, or 0 */
	uint32_t samples;   /* since then */
	bool has_run;	    /* a sample has had a frame in generated code */
};

/* What an address space had at its exec, or when /proc was read. All its forks share that. */
struct origin {
	uint32_t references;
	uint32_t pid;  /* of the eldest process that has it */
	bool is_known; /* its exec was seen, or /proc has been read */
	bool scanning;
	uint32_t scans_ended;  /* samples that wait for a scan are parked on this */
	bool keeps_records;    /* a walk has found what struct unwind_state says of this */
	bool has_read_runtime; /* the file whose name is a runtime's has been read, if it has one */
	bool is_expected;      /* the kernel side has been told of its executable's interpreter */
	struct backoff backoff; /* of its scans */
	struct backoff peeks;	/* of its sleepers' memory; only the peeking thread uses it */
	uint64_t born;
	char *executable;	     /* or NULL */
	struct span_vector baseline; /* mappings that are older than any record */
	struct recheck recheck;
	struct startup startup;
	struct memory_code memory_code;
	struct origin_command command;
	struct origin_name name;
	struct kept_labels *labels; /* or NULL */
};

struct space {
	uint32_t references;
	struct origin *origin;
	struct span_vector spans; /* over the baseline */
};

/* @generation is the last that a mapping set has been given. */
struct space *space_create(struct mappings *mappings, uint32_t pid, bool is_known,
			   uint64_t generation);
void space_unref(struct mappings *mappings, struct space *space);
void origin_unref(struct mappings *mappings, struct origin *origin);

/* Takes @name. */
void origin_set_name(struct origin *origin, struct program_name name);

/* For a new origin of the same program, whose command line may have been rewritten since. */
void origin_copy_name(struct origin *to, const struct origin *from);

/* Adds a mapping. Returns whether it took the place of other code. */
bool space_map(struct mappings *mappings, struct space **space, const struct map_entry *entry,
	       uint64_t time, uint64_t generation);

/*
 * Returns a space for process @pid whose mappings wait for a scan, with those of @old as its former
 * ones. It has @old's origin if that still waits for the scan of this process.
 */
struct space *space_create_recheck(struct mappings *mappings, const struct space *old, uint32_t pid,
				   uint64_t gap_start, uint64_t generation);

/*
 * Returns a space for one sample, which no scan will fill. It has what records have told @old since
 * the gap, and the former executable and startup mappings. The caller has ruled out an exec.
 */
struct space *space_create_remnant(struct mappings *mappings, const struct space *old);

/* Returns an empty space for one sample, which no scan will fill. */
struct space *space_create_unknown(struct mappings *mappings);

/* Gives the origin what opener_scan() has read, less what @space knows from records. */
void space_set_baseline(struct mappings *mappings, const struct space *space, struct buffer *text,
			uint64_t time);

/* The span that holds @address, or NULL. */
const struct span *space_find(const struct space *space, uint64_t address);

/* Whether all of the range is @mapping. */
bool space_has_only(const struct space *space, uint64_t start, uint64_t end,
		    const struct mapping *mapping);

/* The same as space_find() for a sample. It is NULL too if lost records may have changed the code
 * at @time. */
const struct span *space_find_at(const struct space *space, uint64_t address, uint64_t time);

/* Whether the origin's scan came too late to say what the process had mapped at @time. */
static inline bool origin_was_in_gap(const struct origin *origin, uint64_t time)
{
	return time <= origin->recheck.gap_end;
}

/* Whether a scan after a gap has found the executable that the process had before. */
bool origin_kept_executable(const struct origin *origin);

/* Notes that the process of @record has @origin's mappings, unless a gap leaves that in doubt. */
void origin_note_identity(struct origin *origin, const struct sample_record *record);

/* Whether the process of @record was sampled before the gap, and has had no exec since. */
bool origin_kept_identity(const struct origin *origin, const struct sample_record *record);

/* Lists all spans, in ascending order and without overlaps. They are not new references. */
void space_list(const struct space *space, struct span_vector *ret);

static inline struct space *space_ref(struct space *space)
{
	space->references++;
	return space;
}

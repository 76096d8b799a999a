/*
 * The windows that the daemon has closed: on disk, or in memory while the disk fails. One thread at
 * a time may append; any may do the rest. Functions that touch the disk block.
 */
#pragma once

#include "daemon/store/position.h"
#include "daemon/store/rollup_index.h"

/* 45 days of default windows. Beyond this count the oldest windows are dropped. */
#define STORE_MAX_WINDOWS 262144

struct retention {
	uint64_t age;
	uint64_t size;
	size_t memory; /* for windows that cannot be written */
};

struct stored_window {
	uint64_t sequence;
	int64_t ended;	   /* by CLOCK_BOOTTIME, so that a step of the clock ages nothing */
	uint64_t middle;   /* by CLOCK_REALTIME; history_choose() goes by it */
	bool is_inherited; /* from an earlier run */
	enum kind kind;
};

struct stored_windows {
	VECTOR_FIELDS(struct stored_window);
};

struct store_report {
	uint64_t windows; /* on disk, like the next two */
	uint64_t bytes;	  /* with the rollups */
	uint64_t oldest;  /* by CLOCK_REALTIME; or 0 */
	uint64_t windows_in_memory;
	uint64_t bytes_in_memory;
	uint64_t appended;
	uint64_t never_written; /* and gone from memory */
	uint64_t claims;	/* grows when the folder is opened anew */
	int error;		/* why the newest window is not on disk, or 0 */
};

struct store;

/* With a NULL @state_dir, the store has only memory. No disk is touched yet. */
struct store *store_create(const char *state_dir, struct retention retention);
void store_destroy(struct store *store);
DEFINE_CLEANUP(struct store, store_destroy)

/* Fails as folder_claim() does. The store works all the same, and tries again at each append. */
int store_claim(struct store *store);

/* The cause and the fix for an error of the folder, to be freed. */
char *store_explain(const char *state_dir, int err);

/* The new retention applies from the next append. */
void store_set_retention(struct store *store, struct retention retention);

/*
 * Adds a window that ended at @boot_now, by CLOCK_BOOTTIME, and drops what retention no longer
 * covers. The newest window is kept whatever its size.
 */
void store_append_at(struct store *store, const struct profile *profile, uint64_t boot_now);

/* The same, for a window that has just ended. */
void store_append(struct store *store, const struct profile *profile);

/*
 * As store_append(), and takes @profile. If windows are being pushed, the first store_read() gets
 * it as it is, unless another of its kind comes first.
 */
void store_append_fresh(struct store *store, struct profile *profile);

/* Appends the windows from @sequence on, in order. */
void store_list(struct store *store, uint64_t sequence, struct stored_windows *ret);

/* The lowest sequence that is left, or UINT64_MAX. */
uint64_t store_first(struct store *store);

/* Returns -ENOENT if the window has gone, and else fails as pprof_read() does. */
int store_read(struct store *store, uint64_t sequence, size_t limit, struct profile **ret);

/* Once after each claim, gives the position that was saved in the folder, and returns true. */
bool store_take_position(struct store *store, struct position *ret);

void store_save_position(struct store *store, const struct position *position);

/* Windows from @sequence on are not removed to make room on a full disk. */
void store_protect(struct store *store, uint64_t sequence);

/* Lists the windows on disk in order, and the rollups that have been made or refused. */
void store_list_files(struct store *store, enum kind kind, struct window_files *windows,
		      struct rollup_files *rollups);

/*
 * Returns a descriptor to write @rollup to, in at most its size. Returns -ESTALE if one of its
 * windows has gone, and -ENOSPC if windows need the room. One rollup may be begun at a time.
 */
int store_begin_rollup(struct store *store, const struct rollup_file *rollup);

/* A rollup counts against retention, and goes when the first of its windows does. */
void store_end_rollup(struct store *store, const struct rollup_file *rollup,
		      enum rollup_result result);

/* Returns a new descriptor of the folder, or -1. */
int store_open_folder(struct store *store);

struct store_report store_report(struct store *store);

/* The processes whose generated code has been sampled, and their perf maps or jitdump files. */
#pragma once

#include "daemon/host/processes/space.h"
#include "daemon/kernel/timeline.h"
#include "symbolize/jit/jit_cache.h"

struct jit_key {
	uint64_t pid;
	struct process_identity identity;
};

struct jit {
	struct jit_key key;
	uint32_t holds;
	uint64_t last_used;
	/* Changes whenever an address may have come to mean other code. */
	uint64_t serial;
	uint64_t serial_since;

	struct jit_place place;
	uint64_t checked_at;	 /* the place is at least as new as this */
	uint64_t check_at;	 /* without a log, or after a failure: when to look again */
	struct backoff timeouts; /* of the looks since the last that was answered */
	bool is_checking;
	bool is_watched;    /* for its exit, since its place keeps a mount busy */
	uint64_t exited_at; /* of one that is watched, or 0 */
	bool reported;
	bool has_unverified; /* names from a JVM's map, and that has been logged */
	uint64_t paid_at;    /* when the time spent reading its log is earned back */

	bool is_naming; /* a job has what follows */
	struct jit_cache cache;
	struct file_id cached_id;
};

struct jits {
	struct hashmap by_key;
	size_t names_limit; /* in bytes */
	struct files *files;
	struct inspector *inspector;
	struct failures *failures;
};

/* NULL if there is none. */
struct jit *jits_find(const struct jits *jits, const struct sample_record *record);

/* Returns whether the process's log has been looked at since the sample. If not, a job is at it. */
bool jits_prepare(struct jits *jits, const struct sample_record *record, const struct space *space);

/* As jits_prepare(), but for @time, and for a process that may have exited. */
bool jit_refresh(struct jits *jits, struct jit *jit, uint64_t time);

/* Which of the log's entries came before a sample that has just been prepared. */
uint64_t jit_moment(const struct jit *jit, uint64_t time);

/* Whether the process has exited, and only the place of its log still keeps a mount busy. */
bool jit_pins_mount_alone(struct jits *jits, struct jit *jit);

/* Closes the place, once the process has exited and nothing holds @jit. */
void jit_close(struct jits *jits, struct jit *jit);

/* Logs the first problem of each process. */
void jit_report(struct jits *jits, struct jit *jit, const char *reason);

/* Forgets those that are gone or idle, and names past the budget. Call it about once a second. */
void jits_periodic(struct jits *jits);
void jits_deinit(struct jits *jits);

#define JIT_REFUSED "its perf map is a link, is no regular file, or belongs to another user"

/*
 * The files that samples have touched, with their tables, names and descriptors. All of this
 * folder belongs to the event loop; jobs on other threads read only what cannot change under them.
 */
#pragma once

#include "base/backoff.h"
#include "base/worker.h"
#include "daemon/budget.h"
#include "daemon/counters.h"
#include "daemon/files/arena.h"
#include "daemon/files/mount_users.h"
#include "daemon/files/name_settings.h"
#include "symbolize/debug/debug_search.h"
#include "symbolize/debug/debuginfod.h"

/* Of the naming threads, so many may be at DWARF. One more is left for what is quick. */
#define MAX_DWARF_JOBS 2

/* Frames in no file take the serial numbers below this. */
#define FIRST_FILE_SERIAL 2

/* A file's search for its debug files. */
struct debug_state {
	struct debug_choice choice; /* its descriptors are open only while the file's is */
	struct debug_verdicts verdicts;
	struct root_route root; /* of a recent sample */
	uint64_t search_at;
	uint64_t searching_since;   /* or 0 */
	struct build_id downloaded; /* what was last asked for */
	uint64_t download_at;
	uint32_t misses; /* searches in a row that found nothing */
	bool needs_reopening;
	bool reported;
};

/* For a file whose descriptor keeps a mount busy. */
struct mount_pin {
	bool is_listed;
	uint32_t users;	    /* live processes that were sampled in it */
	uint32_t last_user; /* of those that have gone */
	uint64_t used_at;   /* when it was opened, or last lost a user */
};

/* How much of a file's names can be read. */
enum name_depth {
	NAMES_ALL,
	NAMES_WITHOUT_DWARF,
	NAMES_WITHOUT_DEBUG_FILES,
	NAMES_NONE,
};

/* What has gone wrong in reading a file's names. */
struct name_trouble {
	enum name_depth lasting; /* what the file itself allows */
	enum name_depth passing; /* what is allowed until the backoff has passed */
	struct backoff backoff;
	bool was_crowded_out; /* by other readers' memory, the last time */
	bool reported;
};

struct file {
	struct file_id id;
	uint64_t serial; /* never reused */
	char *path;	 /* as it was first mapped */
	uint32_t references;
	uint64_t last_used;

	int fd;		/* O_PATH, or -1; open only from a sample until its window is named */
	uint32_t holds; /* keep it open */
	bool opening;
	uint64_t reopen_at;
	struct mount_pin pin;

	struct file_facts facts; /* zero until it has been read */
	uint32_t runtime;	 /* what daemon/runtimes has made of its interpreter, or 0 */
	bool is_jit;
	struct tree table;
	bool is_partial; /* the table serves only the daemon, and stops as busy where CFI ends */
	bool loading;
	bool was_evicted;
	enum stop failure; /* why it has no table until the backoff has passed; if none, samples
			      wait */
	struct backoff backoff;
	bool reported;

	struct debug_state debug;
	struct function_ranges functions;
	bool has_functions;
	struct name_list names;
	struct name_list lesser_names; /* from reads that had to leave out DWARF or debug files */
	uint64_t names_stamp;	       /* of the debug files that they are from */
	uint32_t name_jobs;	       /* they use all of the descriptors, and the functions */
	bool has_dwarf_job;
	bool has_stored_names; /* the cache on disk may have some that are not here */
	bool ahead_failed;     /* so it is not read ahead again */
	bool was_unpacked;     /* its sections have been written to the cache, or that has failed */
	struct name_trouble name_trouble;
};

/* A file system that has not been answering. */
struct slow_device {
	uint64_t device;
	uint32_t timeouts;
	uint64_t avoid_until;
};

struct files {
	struct hashmap by_id;
	struct hashmap sources;
	struct file *vdso;
	uint64_t serials;
	struct arena arena;
	const struct budget *budget;
	const struct name_settings *settings;
	struct counters *counters;
	size_t mapping_memory;

	struct helper helper;
	struct opener opener;
	struct worker *opening;
	struct worker *reading;
	/* Large files' code without CFI is read in turn, for memory and to leave a thread free. */
	VECTOR(struct table_job *) decoding;
	struct worker *naming; /* apart, since DWARF may take seconds and samples wait for tables */
	struct opener finder;
	struct worker *searching;
	struct worker *peeking;	    /* into processes, whose owners can make that slow */
	struct opener peeker;	    /* is its own */
	struct worker *downloading; /* or NULL */
	struct debuginfod debuginfod;
	struct debug_places debug_places;
	size_t open_count; /* descriptors, with those that jobs are about to bring */
	size_t open_limit;
	VECTOR(struct slow_device) slow_devices;
	struct mount_users mount_users;

	/* Time that may go into reading evicted tables again. */
	int64_t reload_credit;
	uint32_t reports_left;
	uint64_t tended_at;
	uint64_t surprised_at; /* when a fresh mapping was last of a new file, or any was gone */

	/* Called before tables are released, after each was marked was_evicted. */
	void (*unpublish_evicted)(void *context);
	void *context;
};

/* @files starts zeroed, but for budget, settings and counters. Finished jobs signal the eventfd
 * @notify_fd.
 */
int files_init(struct files *files, uint64_t helper_memory_limit, int notify_fd);

/* Ends the jobs that are left, which gives back what they hold. */
void files_cancel_jobs(struct files *files);
void files_deinit(struct files *files);

/* Returns the number of jobs that it finished. */
size_t files_finish_jobs(struct files *files);

/* Returns a new reference. */
struct file *files_add(struct files *files, const struct file_id *id, const char *path);

/* Gives @file the descriptor, unless it has one. */
void files_adopt_fd(struct files *files, struct file *file, int fd, bool pins_mount);

/* Closes a counted descriptor, if it is not -1, off the loop. */
void files_close_fd(struct files *files, int *fd);

void files_close(struct files *files, struct file *file);

/* Closes the descriptors that nothing holds, of files not used since @time. */
void files_close_idle(struct files *files, uint64_t time);

/* Whether one more file may be opened now. */
bool files_can_open(struct files *files);

/* Whether a descriptor that is only for better names may be kept. */
bool files_can_spare(const struct files *files);

/* Keeps files and names within their budgets. Call it about once a second. */
void files_tend(struct files *files);

void files_note_result(struct files *files, uint64_t device, int err);
bool files_device_is_slow(const struct files *files, uint64_t device);

/* Counts a reader's death or timeout, and sets @backoff by the kind of @err, which may pass. */
void files_back_off(struct files *files, struct backoff *backoff, int err);

/* Counts a failure, and logs the first for each file, up to ten a minute. */
void files_report(struct files *files, struct file *file, int err);

/* Whether one more line about a file may be logged this minute. */
bool files_may_log(struct files *files);

/* Returns a copy of this process's vDSO, which every 64-bit process shares, as a file. */
int vdso_open(struct file_id *id);

struct file_vector {
	VECTOR_FIELDS(struct file *);
};

/* Lists all files, from the least recently used. */
void files_by_age(const struct files *files, struct file_vector *ret);

static inline void file_forget_names(struct file *file)
{
	name_list_deinit(&file->names);
	name_list_deinit(&file->lesser_names);
}

static inline struct file *file_ref(struct file *file)
{
	file->references++;
	return file;
}

/* A file without references stays cached until files_tend() drops it. */
static inline void file_unref(struct file *file)
{
	if (file)
		file->references--;
}

static inline struct file *file_hold(struct file *file)
{
	file->holds++;
	return file_ref(file);
}

static inline void file_release(struct file *file)
{
	file->holds--;
	file_unref(file);
}

/*
 * A file that samples have touched. It belongs to the event loop; jobs on other threads read only
 * what cannot change under them.
 */
#pragma once

#include "base/backoff.h"
#include "daemon/host/files/arena.h"
#include "daemon/inspect/debug_search.h"
#include "symbolize/name_list.h"

/* File times come from a clock that ticks this coarsely. */
#define FILE_TIME_STEP (10 * MILLISECOND)

/* Frames in no file take the serial numbers below this. */
#define FIRST_FILE_SERIAL 2

/* For a descriptor that keeps a mount busy. */
struct mount_pin {
	bool is_listed;
	uint32_t users;	    /* live processes that were sampled in the file */
	uint32_t last_user; /* of those that have exited */
	uint64_t used_at;   /* when the file was opened, or last lost a user */
};

/* A file is open from a sample that needs it until a window, or 15 s, has gone by without any. */
struct file_descriptor {
	int fd;		/* O_PATH, or -1 */
	uint32_t holds; /* keep it open */
	bool is_opening;
	bool is_listed;	   /* among the open files */
	uint64_t retry_at; /* after a failure to open it again */
	struct mount_pin pin;
};

enum table_state {
	TABLE_ABSENT,
	TABLE_PARTIAL, /* it grows as samples come to code that it has not read */
	TABLE_WHOLE,
	TABLE_EVICTED, /* or it has found no room */
};

struct file_table {
	enum table_state state;
	struct tree tree;
	bool is_loading;
	uint32_t loads_ended; /* samples that wait for a load are parked on this */
	enum stop failure;    /* until the backoff has passed; without one, samples wait */
	struct backoff backoff;

	/* Of a partial table. */
	struct u64_vector wanted; /* the file offsets for its next part */
	uint32_t wanted_serial;	  /* of the tree, when the first of those was asked for */
	uint64_t part_at; /* that part is not read before this, unless samples cannot wait */
	uint64_t pause;	  /* after the last part */
};

/* The search for a file's debug files. */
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

/* How much of a file's names can be read. */
enum name_depth {
	NAMES_ALL,
	NAMES_WITHOUT_DWARF,
	NAMES_WITHOUT_DEBUG_FILES,
	NAMES_NONE,
};

/* What has gone wrong in reading a file's names. */
struct name_trouble {
	enum name_depth permanent; /* what the file itself allows */
	enum name_depth temporary; /* what is allowed until the backoff has passed */
	struct backoff backoff;
	bool was_crowded_out; /* by other readers' memory, the last time */
	bool has_read_ahead_failed;
	bool reported;
};

struct file_names {
	struct name_list full;
	struct name_list lesser; /* from reads that had to leave out DWARF or debug files */
	uint64_t debug_stamp;	 /* of the debug files that they are from */
	uint32_t jobs;		 /* these use all of the file's descriptors, and its functions */
	bool has_dwarf_job;
	bool has_more_on_disk;
	bool was_unpacked; /* its sections have been written to the cache, or that has failed */
	struct name_trouble trouble;
};

struct file {
	struct file_id id;
	uint64_t serial; /* never reused */
	char *path;	 /* as it was first mapped */
	uint32_t references;
	uint64_t last_used;
	uint64_t last_sampled; /* a process ran the file's content until then */

	struct file_facts facts; /* zero until the file has been read */
	uint32_t runtime;	 /* the number that runtimes_attach() gave its interpreter, or 0 */
	bool is_jit;
	bool reported;

	/* What the reader of its whole table has found in the code without CFI. */
	struct function_ranges functions;
	bool has_functions;

	struct file_descriptor descriptor;
	struct file_table table;
	struct debug_state debug;
	struct file_names names;
};

struct file_vector {
	VECTOR_FIELDS(struct file *);
};

static inline void file_forget_names(struct file *file)
{
	name_list_deinit(&file->names.full);
	name_list_deinit(&file->names.lesser);
}

static inline bool file_is_open(const struct file *file)
{
	return file->descriptor.fd >= 0;
}

static inline struct file *file_ref(struct file *file)
{
	file->references++;
	return file;
}

/* A file without references stays cached until files_periodic() drops it. */
static inline void file_unref(struct file *file)
{
	if (file)
		file->references--;
}

/* A hold is a reference that also keeps the file open. */
static inline struct file *file_hold(struct file *file)
{
	file->descriptor.holds++;
	return file_ref(file);
}

static inline void file_release(struct file *file)
{
	file->descriptor.holds--;
	file_unref(file);
}

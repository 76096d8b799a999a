/*
 * Reads a file in a sandboxed process, and checks the answer. These functions block. They return
 * the errors of child.h, -EDQUOT if the readers' budget of CPU time is used up, -ENOMEM if the
 * reader ran out of memory, -EBADMSG if its answer is malformed, and -ENOSYS if there is no
 * sandbox.
 */
#pragma once

#include "symbolize/cache/unpacked_store.h"
#include "symbolize/file_facts.h"
#include "symbolize/jit/jit_log.h"
#include "symbolize/runtimes/allocator.h"
#include "symbolize/sandbox/reader_pool.h"
#include "symbolize/sandbox/split_exchange.h"

/* The most addresses in one request. Their names may take 2 KiB each. */
#define READER_MAX_OFFSETS 16384

struct name_request {
	struct open_file program;
	struct open_file debug;
	struct open_file shared;
	struct build_id build_id;   /* that the program must still have, if its size is not 0 */
	struct split_opener *split; /* or NULL */
	enum demangling style;
	bool with_dwarf;
	bool reads_ahead;
	_Atomic bool must_not_pause;		 /* any thread may set it; see child.h */
	struct unpacked_store *unpacked;	 /* or NULL */
	const struct function_ranges *functions; /* of the program's whole table, or NULL */
	struct reader_pool *pool; /* or NULL, if no reader may keep the files open afterwards */
};

struct dwarf_outcome {
	int error;
	uint64_t cpu_time; /* of the whole read, if it was with DWARF */
};

struct table_request {
	struct open_file file;	    /* which may be a copy */
	struct file_id id;	    /* for the cache */
	struct cache_folder *cache; /* or NULL */
	size_t max_rows;	    /* past these, the error is -EFBIG */
	bool is_whole;		    /* else a large file's table is partial */
	struct reader_pool *pool;   /* for a part, as in a name_request */

	/* Results. */
	bool was_stored;
	uint64_t cpu_time;
};

/*
 * Gives a file's facts and its unwind table. A file that is no ELF program gives FORMAT_UNKNOWN.
 * @facts may be set despite an error.
 */
int reader_read_table(struct helper *helper, struct table_request *request,
		      struct file_facts *facts, struct unwind_table *table);

/* Gives a partial table with the rules at and near @offsets, which ascend. */
int reader_read_part(struct helper *helper, struct table_request *request,
		     const struct build_id *build_id, const struct u64_vector *offsets,
		     struct unwind_table *part);

/* Returns -EKEYREJECTED unless @file is the one that @link asks for. */
int reader_read_debug(struct helper *helper, const struct open_file *file,
		      const struct debug_link *link, struct file_facts *facts);

/* If only the DWARF fails, it returns 0 with the other names, and the error in @dwarf. */
int reader_read_names(struct helper *helper, const struct name_request *request,
		      const struct u64_vector *offsets, struct name_list *list,
		      struct dwarf_outcome *dwarf);

/* See allocator_sites_find(). @sites may be set despite an error. */
int reader_read_allocator(struct helper *helper, const struct open_file *file,
			  struct allocator_sites *sites);

/* See assembly_methods_name(). @pdb may be NULL. The caller checks @answers. */
int reader_read_methods(struct helper *helper, const struct open_file *assembly,
			const struct open_file *pdb, const struct buffer *request,
			struct buffer *answers);

/* See jit_log_scan(). */
int reader_read_jit(struct helper *helper, const struct open_file *log,
		    struct jit_progress *progress, struct jit_queries *queries,
		    struct name_list *names);

/* Whether an error came from load, a kill or a timeout, and so the same read may work later. */
bool reader_error_is_transient(int err);

/* Says what an error from here means, for a log. */
const char *reader_explain(int err);

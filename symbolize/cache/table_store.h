/* One file's facts and unwind table on disk: a first record with both, and one for each later part.
 */
#pragma once

#include "symbolize/cache/cache_record.h"

/* The key for a file's table, as this build of lsprofd makes it. */
struct cache_key table_store_key(const struct cache_folder *folder, const struct file_id *id,
				 const struct build_id *build_id);

/* Returns whether it has filled in @facts, and @table, which starts zeroed. */
bool table_store_load(struct cache_folder *folder, const struct cache_key *key, size_t max_rows,
		      struct file_facts *facts, struct unwind_table *table);

/* With @facts the table replaces what is stored. Without, it is a further part. */
void table_store_save(struct cache_folder *folder, const struct cache_key *key,
		      const struct file_facts *facts, const struct unwind_table *table);

/* The bodies of records. Decoding checks them like a reader's answer. */
void table_encode(const struct file_facts *facts, const struct unwind_table *table,
		  struct buffer *out);
bool table_decode(const struct buffer *body, struct file_facts *facts, struct unwind_table *table);

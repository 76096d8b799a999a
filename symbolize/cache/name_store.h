/*
 * The names of one file on disk. Each batch of new names is appended as a record with its own key
 * and checksum, so little is written, and a torn or damaged record loses only itself and later
 * ones.
 */
#pragma once

#include "symbolize/cache/cache_folder.h"
#include "symbolize/file_facts.h"
#include "symbolize/name_list.h"

/* A file that would outgrow this starts anew. */
#define NAME_STORE_MAX_SIZE (8UL << 20)

/* All that the names depend on. It has no padding. */
struct name_key {
	struct file_id id;
	uint64_t debug_stamp;
	struct build_id build_id;
	uint16_t style;
	uint16_t with_dwarf;
};

/* Allocates the name of a file in the cache. */
char *name_key_file(const struct name_key *key, const char *extension);

/*
 * Gives @found the stored ranges at and near @offsets, which ascend, and leaves in @offsets only
 * those that it has not found. Returns whether anything is stored under @key.
 */
bool name_store_load(struct cache_folder *folder, const struct name_key *key,
		     struct u64_vector *offsets, struct name_list *found);

int name_store_append(struct cache_folder *folder, const struct name_key *key,
		      const struct name_list *list);

/*
 * The cores of name_store_load() and name_store_append(). Reading truncates the file at an invalid
 * record.
 */
int name_records_read(int fd, const struct name_key *key, struct u64_vector *offsets,
		      struct name_list *found);
void name_record_make(const struct name_key *key, const struct name_list *list, struct buffer *out);

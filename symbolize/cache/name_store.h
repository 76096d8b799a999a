/* The names of one file on disk, with records for each batch of new names. */
#pragma once

#include "symbolize/cache/cache_record.h"
#include "symbolize/name_list.h"

/*
 * Gives @found the stored ranges at and near @offsets, which ascend, and leaves in @offsets only
 * those that it has not found. Returns whether anything is stored under @key.
 */
bool name_store_load(struct cache_folder *folder, const struct cache_key *key,
		     struct u64_vector *offsets, struct name_list *found);

int name_store_append(struct cache_folder *folder, const struct cache_key *key,
		      const struct name_list *list);

/*
 * The cores of name_store_load() and name_store_append(). Reading truncates the file at an invalid
 * record.
 */
int name_records_read(int fd, const struct cache_key *key, struct u64_vector *offsets,
		      struct name_list *found);
void name_records_make(const struct cache_key *key, const struct name_list *list,
		       struct buffer *out);

/* The file in which a reader's decompressed sections are kept. Only readers look into it. */
#pragma once

#include "symbolize/cache/cache_record.h"

/* The file is keyed as the names are, so that one program's reader cannot mislead another's. */
struct unpacked_store {
	struct cache_folder *folder;
	const struct cache_key *key;
	bool may_write; /* cleared by the first write */
};

/* The most that may be written now. */
uint64_t unpacked_store_room(const struct unpacked_store *store);

/* The descriptor is negative if the file does not exist. */
struct open_file unpacked_store_open(const struct unpacked_store *store);

/* Replaces the file with @size bytes from @take. After a failure there is none. */
void unpacked_store_write(struct unpacked_store *store, uint64_t size,
			  int (*take)(void *context, void *data, size_t size), void *context);

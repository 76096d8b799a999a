/*
 * A cache file that grows by records. Each has its own key and checksum, so little is written at a
 * time, and a torn, damaged or foreign record loses only itself and later ones.
 */
#pragma once

#include "symbolize/cache/cache_folder.h"
#include "symbolize/file_facts.h"

/* All that a file's records depend on. It has no padding. */
struct cache_key {
	struct file_id id;
	uint64_t stamp; /* for names, of the debug files; for rules, of lsprofd's own build */
	struct build_id build_id;
	uint16_t style;
	uint16_t with_dwarf;
};

struct cache_format {
	char magic[32];
	const char *extension;
	size_t max_size; /* a file that would outgrow this starts anew */
};

/* Allocates the name of a file in the cache. */
char *cache_key_file(const struct cache_key *key, const char *extension);

/* Returns a descriptor that holds the file's lock. */
int cache_records_open(struct cache_folder *folder, const struct cache_format *format,
		       const struct cache_key *key, int flags);

/* Returns false unless a whole record is next. */
bool cache_record_read(int fd, const struct cache_format *format, const struct cache_key *key,
		       struct buffer *body);

/*
 * Reads the first @size bytes of the body of the record at @position, which nothing vouches for.
 * Returns where the next record begins, or 0 if this is no record under @key.
 */
off_t cache_record_peek(int fd, const struct cache_format *format, const struct cache_key *key,
			off_t position, void *start, size_t size);

/* Drops whatever the file has from @position on. */
int cache_records_cut(int fd, off_t position);

/* Appends a record with @body to @out. */
void cache_record_make(const struct cache_format *format, const struct cache_key *key,
		       const struct buffer *body, struct buffer *out);

/* @flags are added to those of open(). A record that has no room, or no file, is left out. */
int cache_record_append(struct cache_folder *folder, const struct cache_format *format,
			const struct cache_key *key, const struct buffer *body, int flags);

/* The same for any number of records from cache_record_make(). */
int cache_records_append(struct cache_folder *folder, const struct cache_format *format,
			 const struct cache_key *key, const struct buffer *records, int flags);

#include "symbolize/cache/table_store.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/cursor.h"

/* A file with more records than this is written again as one when it is loaded. */
#define MAX_LOOSE_RECORDS 32

#define MERGE_WIDTH 64UL

static const struct cache_format format = { .magic = "lsprofd rules 2 " VERSION,
					    .extension = "rules",
					    .max_size = 64 * MIB };

struct table_vector {
	VECTOR_FIELDS(struct unwind_table);
};

/* Facts and rules are stored as they are in memory, so no other build may use them. */
struct cache_key table_store_key(const struct cache_folder *folder, const struct file_id *id,
				 const struct build_id *build_id)
{
	return (struct cache_key){ .id = *id, .stamp = folder->build_stamp, .build_id = *build_id };
}

#define vector_encode(out, v)                                             \
	(buffer_append(out, &(uint32_t){ (v)->count }, sizeof(uint32_t)), \
	 buffer_append(out, (v)->items, (v)->count * vector_item_size(v)))

#define vector_decode(cursor, v, limit)                                                     \
	({                                                                                  \
		size_t count_ = cursor_u32(cursor);                                         \
		const uint8_t *bytes_ = cursor_bytes(cursor, count_ * vector_item_size(v)); \
		if (bytes_ && count_ <= (limit)) {                                          \
			vector_reserve(v, count_);                                          \
			memcpy((v)->items, bytes_, count_ *vector_item_size(v));            \
			(v)->count = count_;                                                \
		}                                                                           \
		bytes_ &&count_ <= (limit);                                                 \
	})

void table_encode(const struct file_facts *facts, const struct unwind_table *table,
		  struct buffer *out)
{
	if (facts)
		buffer_append(out, facts, sizeof(*facts));
	vector_encode(out, &table->rules);
	vector_encode(out, &table->rows);
	vector_encode(out, &table->functions);
}

bool table_decode(const struct buffer *body, struct file_facts *facts, struct unwind_table *table)
{
	struct cursor cursor = cursor_over(body->items, body->count);

	if (facts) {
		const uint8_t *bytes = cursor_bytes(&cursor, sizeof(*facts));

		if (!bytes)
			return false;
		memcpy(facts, bytes, sizeof(*facts));
		if (!file_facts_check(facts) || facts->format != FORMAT_NATIVE_ELF)
			return false;
	}
	return vector_decode(&cursor, &table->rules, MAX_FILE_RULES) &&
	       vector_decode(&cursor, &table->rows, MAX_FILE_ROWS) &&
	       vector_decode(&cursor, &table->functions, MAX_FILE_FUNCTIONS) &&
	       !cursor_left(&cursor) && unwind_table_is_valid(table);
}

/* Merging takes twice the memory of the rows, so later parts may be dropped. */
static void tables_read(int fd, const struct cache_key *key, size_t max_rows,
			struct file_facts *facts, struct table_vector *tables)
{
	_cleanup_(vector_freep) struct buffer body = {};

	for (size_t rows = 0;; rows += vector_last(tables)->rows.count) {
		off_t position = lseek(fd, 0, SEEK_CUR);
		struct unwind_table table = {};

		if (rows > max_rows / 2 || !cache_record_read(fd, &format, key, &body) ||
		    !table_decode(&body, tables->count ? NULL : facts, &table)) {
			unwind_table_deinit(&table);
			cache_records_cut(fd, position);
			return;
		}
		vector_push(tables, table);
	}
}

/* Merges all into the first. A merge slows with its inputs, so many go in groups. */
static bool tables_merge(struct table_vector *tables)
{
	for (size_t count = tables->count, merged; count > 1; count = merged) {
		merged = 0;
		for (size_t first = 0; first < count; first += MERGE_WIDTH) {
			size_t width = MIN(count - first, MERGE_WIDTH);
			struct unwind_table *group = &tables->items[first], sum;

			if (!unwind_tables_merge(group, width))
				return false;
			sum = *group;
			*group = (struct unwind_table){};
			tables->items[merged++] = sum;
		}
	}
	return true;
}

bool table_store_load(struct cache_folder *folder, const struct cache_key *key, size_t max_rows,
		      struct file_facts *facts, struct unwind_table *table)
{
	_cleanup_(vector_freep) struct table_vector tables = {};
	int fd = cache_records_open(folder, &format, key, 0);
	struct file_facts stored;

	if (fd >= 0)
		tables_read(fd, key, max_rows, &stored, &tables);
	closep(&fd);
	if (!tables.count)
		return false;
	if (!tables_merge(&tables) || tables.items[0].rows.count > max_rows) {
		vector_foreach(each, &tables)
			unwind_table_deinit(each);
		return false;
	}
	*facts = stored;
	*table = tables.items[0];
	if (tables.count > MAX_LOOSE_RECORDS)
		table_store_save(folder, key, facts, table);
	return true;
}

/* A table that cannot be stored is only made again, so errors are of no interest. */
void table_store_save(struct cache_folder *folder, const struct cache_key *key,
		      const struct file_facts *facts, const struct unwind_table *table)
{
	_cleanup_(vector_freep) struct buffer body = {};

	table_encode(facts, table, &body);
	cache_record_append(folder, &format, key, &body, facts ? O_CREAT | O_TRUNC : 0);
}

#include "symbolize/sandbox/reader_pool.h"

#include "base/lock.h"

/* SANDBOX_SECONDS count over a reader's whole life, and must be left for one large read. */
#define MAX_WARM_CPU_TIME SECOND

void reader_pool_init(struct reader_pool *pool, uint64_t memory_limit)
{
	*pool = (struct reader_pool){ .lock = PTHREAD_MUTEX_INITIALIZER,
				      .memory_limit = memory_limit };
}

void reader_pool_deinit(struct reader_pool *pool)
{
	reader_pool_expire(pool, NEVER);
	vector_free(&pool->readers);
}

static void reader_end(struct reader_pool *pool, size_t index)
{
	child_stop(&pool->readers.items[index].child);
	vector_remove(&pool->readers, index, 1);
}

static bool files_are_same(const struct reader_files *wanted, const struct reader_files *held)
{
	for (size_t i = 0; i < ARRAY_SIZE(wanted->ids); i++)
		if (!file_id_same_content(&wanted->ids[i], &held->ids[i]))
			return false;
	return true;
}

bool reader_pool_take(struct reader_pool *pool, const struct reader_files *files, struct child *ret)
{
	LOCK_SCOPE(&pool->lock);

	for (size_t i = 0; i < pool->readers.count; i++) {
		if (files_are_same(files, &pool->readers.items[i].files)) {
			*ret = pool->readers.items[i].child;
			vector_remove(&pool->readers, i, 1);
			return true;
		}
	}
	return false;
}

static uint64_t pool_memory(const struct reader_pool *pool)
{
	uint64_t sum = 0;

	vector_foreach(reader, &pool->readers)
		sum += reader->memory;
	return sum;
}

void reader_pool_put(struct reader_pool *pool, const struct reader_files *files,
		     struct child *child, uint64_t now)
{
	uint64_t memory = process_data_size(child->pid);

	child_park(child);
	if (memory > pool->memory_limit || child->gate.is_paused ||
	    child->gate.cpu_time > MAX_WARM_CPU_TIME)
		return child_stop(child);

	LOCK_SCOPE(&pool->lock);
	vector_push(&pool->readers, (struct warm_reader){ .files = *files,
							  .child = *child,
							  .memory = memory,
							  .idle_since = now });
	child->helper = NULL;
	while (pool->readers.count > MAX_WARM_READERS || pool_memory(pool) > pool->memory_limit)
		reader_end(pool, 0);
}

void reader_pool_expire(struct reader_pool *pool, uint64_t now)
{
	LOCK_SCOPE(&pool->lock);

	while (pool->readers.count && pool->readers.items[0].idle_since + WARM_READER_LIFE <= now)
		reader_end(pool, 0);
}

void reader_pool_drop(struct reader_pool *pool, const struct file_id *id)
{
	LOCK_SCOPE(&pool->lock);

	for (size_t i = pool->readers.count; i--;)
		if (file_id_same_content(id, &pool->readers.items[i].files.ids[SLOT_PROGRAM]))
			reader_end(pool, i);
}

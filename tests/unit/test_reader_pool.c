#include "symbolize/sandbox/reader_pool.h"
#include "tests/support/unit.h"

static struct helper helper;

static struct reader_files files_of(uint64_t program, uint64_t debug)
{
	return (struct reader_files){
		.ids = { [SLOT_PROGRAM].inode = program, [SLOT_DEBUG].inode = debug }
	};
}

/* The child has no descriptors, so ending it does nothing. This process lends it its size. */
static void put(struct reader_pool *pool, uint64_t program, uint64_t now)
{
	struct child child = { .helper = &helper, .socket = -1, .pidfd = -1, .pid = getpid() };
	struct reader_files files = files_of(program, 0);

	reader_pool_put(pool, &files, &child, now);
	assert_null(child.helper);
}

static bool take(struct reader_pool *pool, uint64_t program, uint64_t debug)
{
	struct reader_files files = files_of(program, debug);

	return reader_pool_take(pool, &files, &(struct child){});
}

TEST(a_reader_is_taken_once_and_only_for_its_own_files)
{
	_cleanup_(reader_pool_deinit) struct reader_pool pool;

	reader_pool_init(&pool, UINT64_MAX);
	put(&pool, 1, 0);
	put(&pool, 2, 0);
	assert_false(take(&pool, 3, 0) || take(&pool, 1, 7));
	assert_true(take(&pool, 1, 0));
	assert_false(take(&pool, 1, 0));
	reader_pool_drop(&pool, &(struct file_id){ .inode = 2 });
	assert_false(take(&pool, 2, 0));
}

TEST(the_idlest_readers_end_first)
{
	_cleanup_(reader_pool_deinit) struct reader_pool pool;

	reader_pool_init(&pool, UINT64_MAX);
	for (uint64_t program = 1; program <= MAX_WARM_READERS + 1; program++)
		put(&pool, program, program * SECOND);
	assert_int_equal(pool.readers.count, MAX_WARM_READERS);
	assert_false(take(&pool, 1, 0));
	reader_pool_expire(&pool, WARM_READER_LIFE + 3 * SECOND);
	assert_false(take(&pool, 2, 0) || take(&pool, 3, 0));
	assert_true(take(&pool, 4, 0));
}

TEST(readers_keep_to_their_memory)
{
	_cleanup_(reader_pool_deinit) struct reader_pool pool;
	uint64_t size = process_data_size(getpid());

	/* Under a sanitizer, no process has a size. */
	reader_pool_init(&pool, size / 2 * 5);
	for (uint64_t program = 1; program <= 4; program++)
		put(&pool, program, 0);
	assert_int_equal(pool.readers.count, size ? 2 : 4);
	pool.memory_limit = size / 2;
	put(&pool, 5, 0);
	assert_int_equal(take(&pool, 5, 0), !size);
}

RUN_TESTS(T(a_reader_is_taken_once_and_only_for_its_own_files), T(the_idlest_readers_end_first),
	  T(readers_keep_to_their_memory))

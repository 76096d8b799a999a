#include "base/macros.h"
#include "symbolize/jit/jit_cache.h"
#include "tests/support/names.h"
#include "tests/support/unit.h"

#define ADDRESSES 300

struct line {
	uint64_t position;
	uint64_t start;
	uint64_t end;
	char name[24];
};

struct map {
	int fd;
	uint64_t size;
	VECTOR(struct line) lines;
	size_t scans;
	size_t full_scans;
};

static void line_append(struct map *map, uint64_t *seed)
{
	struct line line = { map->size, random_below(seed, ADDRESSES), 0, "" };

	line.end = line.start + 1 + random_below(seed, 60);
	snprintf(line.name, sizeof(line.name), "f%lu", random_below(seed, 1000000));
	map->size += dprintf(map->fd, "%lx %lx %s\n", line.start, line.end - line.start, line.name);
	vector_push(&map->lines, line);
}

static const char *right_name(const struct map *map, const struct jit_query *query)
{
	const char *name = "";

	vector_foreach(line, &map->lines)
		if (query->spot.address >= line->start && query->spot.address < line->end &&
		    (line->position < query->moment || !*name))
			name = line->name;
	return name;
}

static int map_scan(struct jit_progress *progress, struct jit_queries *queries,
		    struct name_list *names, void *context)
{
	struct map *map = context;

	map->scans++;
	map->full_scans += !progress->position;
	jit_log_scan(map->fd, map->size, 0, progress, queries, names);
	return 0;
}

static void round_check(struct map *map, struct jit_cache *cache, uint64_t *seed)
{
	_cleanup_(name_list_deinit) struct name_list answers = {};
	_cleanup_(vector_freep) struct jit_queries asked = {};
	bool is_changed = random_below(seed, 2) || !map->size;

	if (is_changed && !random_below(seed, 30)) {
		assert_int_equal(ftruncate(map->fd, 0) || lseek(map->fd, 0, SEEK_SET), 0);
		map->size = map->lines.count = 0;
	}
	for (uint64_t left = is_changed ? 1 + random_below(seed, 3) : 0; left; left--)
		line_append(map, seed);
	for (uint64_t left = 1 + random_below(seed, 4); left; left--)
		vector_push(&asked,
			    (struct jit_query){ .spot.address = random_below(seed, 30) * 11,
						.moment = random_below(seed, 8) ?
								  map->size :
								  random_below(seed, map->size) });
	assert_int_equal(jit_cache_resolve(cache, &asked, !is_changed, map_scan, map, &answers), 0);
	for (size_t i = 0; i < asked.count; i++)
		assert_string_equal(name_at(&answers, i), right_name(map, &asked.items[i]));
}

TEST(a_map_that_grows_and_is_rewritten_gives_what_reading_it_whole_would)
{
	struct map map = { .fd = memory_file("", 0) };
	struct jit_cache cache = {};
	uint64_t seed = 5;

	for (int round = 0; round < 5000; round++)
		round_check(&map, &cache, &seed);
	assert_in_range(map.scans, 2500, 4500);
	assert_in_range(map.full_scans, 1, map.scans - 500);
	jit_cache_clear(&cache);
	vector_free(&map.lines);
	close(map.fd);
}

TEST(odd_lines_cost_only_themselves)
{
	static const char *const names[] = { "prefixed", "a b", "", "", "after a long line", "" };
	_cleanup_(name_list_deinit) struct name_list found = {};
	_cleanup_(vector_freep) struct jit_queries queries = {};
	_cleanup_(closep) int fd = memory_file("", 0);
	struct jit_progress progress = {};
	int whole = dprintf(fd,
			    "0x0 0X10 wrong\n0x0 0x10 prefixed\n\n10\t10  a b\r\n20 0 empty\n"
			    "20 ffffffffffffffff wraps\n100000000000000020 10 overflows\n"
			    "30 10 %0200000d\n40 10 after a long line\n",
			    0);
	int size = whole + dprintf(fd, "50 10 half a li");

	for (uint64_t i = 0; i < ARRAY_SIZE(names); i++)
		vector_push(&queries, (struct jit_query){ .spot.address = 16 * i, .moment = size });
	jit_log_scan(fd, size, 0, &progress, &queries, &found);
	for (uint64_t i = 0; i < ARRAY_SIZE(names); i++)
		assert_string_equal(name_at(&found, i), names[i]);
	assert_int_equal(progress.position, whole);
}

RUN_TESTS(T(a_map_that_grows_and_is_rewritten_gives_what_reading_it_whole_would),
	  T(odd_lines_cost_only_themselves))

#pragma once

#include "symbolize/jit/jit_log.h"
#include "tests/fuzz/target.h"

static inline void log_read(int fd, uint64_t size, struct jit_progress *progress,
			    struct jit_queries *queries)
{
	_cleanup_(name_list_deinit) struct name_list names = {};

	jit_log_scan(fd, size, UINT32_MAX, progress, queries, &names);
	REQUIRE(name_list_survives_encoding(&names) && progress->position <= size);
	vector_foreach(query, queries)
		REQUIRE(query->spot.low <= query->spot.address &&
			query->spot.address < query->spot.high);
}

/* Reading a log in two steps must end where reading it in one does. */
static inline void log_fuzz(const uint8_t *data, size_t size, enum jit_format format)
{
	struct jit_progress whole = { .format = format }, stepwise = whole;
	_cleanup_(vector_freep) struct jit_queries queries = {};
	_cleanup_(closep) int fd = memory_file(data, size);

	for (uint64_t i = 0; i < 32; i++)
		vector_push(&queries,
			    (struct jit_query){ .spot.address = i / 2 * 0x400 + 8,
						.moment = i % 2 ? UINT64_MAX : size / 2 });
	log_read(fd, size, &whole, &queries);
	log_read(fd, size / 2, &stepwise, &queries);
	log_read(fd, size, &stepwise, &queries);
	REQUIRE(memcmp(&whole, &stepwise, sizeof(whole)) == 0);
}

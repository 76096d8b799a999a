#include "symbolize/threads/answer.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "symbolize/threads/java/threads.h"
#include "symbolize/threads/native.h"
#include "symbolize/threads/python/threads.h"

static const struct thread_reader *const readers[RUNTIME_KINDS] = {
	[RUNTIME_PYTHON] = &python_thread_reader,
	[RUNTIME_JAVA] = &java_thread_reader,
};

void thread_query_answer(const struct thread_query *query, const struct runtime *runtime,
			 uint64_t base, int memory, size_t limit, struct buffer *out)
{
	_cleanup_(freep) struct target *target = NEW(struct target);
	struct thread_reader reader = {};

	target->runtime = runtime;
	target->base = base;
	target->layout = &query->layout;
	target->cache.memory = memory;
	target->notes = out;
	target->limit = limit;
	if (runtime->kind < RUNTIME_KINDS && readers[runtime->kind])
		reader = *readers[runtime->kind];
	if (query->type == QUERY_THREADS && reader.list_threads)
		reader.list_threads(target);
	for (size_t i = 0; i < MIN(query->wait_count, MAX_QUERIED_WAITS); i++)
		if (!native_lock_find(target, &query->waits[i]) && reader.find_lock)
			reader.find_lock(target, &query->waits[i]);
}

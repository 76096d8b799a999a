#include "daemon/kinds/heap/notices.h"

#include "daemon/common/log.h"

/* A program that is started again and again must not fill the log. */
static bool has_doubled(uint64_t count, uint64_t before)
{
	return (count ^ before) > before;
}

void heap_news_tell(const volatile struct heap_news *shared, struct heap_news *told,
		    struct counters *counters)
{
	struct heap_news news = *shared;

	if (news.bypassed && !told->bypassed)
		log_line(
			"a program's malloc does not come through " HEAP_LIBRARY
			"; put that first in LD_PRELOAD, and link the allocator as a shared library");
	if (news.unbound && !told->unbound)
		log_line(
			"a program's security policy keeps " HEAP_LIBRARY
			" from seeing every free, so its heap is not sampled; let it make its allocator's pages writable, as with MemoryDenyWriteExecute=no");
	if (news.sandboxed && !told->sandboxed)
		log_line(
			"a program has begun to filter its own system calls, or has prepared to, so its heap is no longer sampled; turn its sandbox off to see it");
	if (has_doubled(news.killed, told->killed))
		log_line(
			"process %lu was killed by its seccomp filter, for a system call of " HEAP_LIBRARY
			"; allow wait4 and clock_gettime in the filter, or run the program without the library",
			news.last_killed_pid);
	counters->heaps_started = news.started;
	counters->heaps_bypassed = news.bypassed + news.unbound;
	counters->heaps_sandboxed = news.sandboxed;
	*told = news;
}

#include "daemon/kinds/heap/notices.h"

#include "daemon/common/log.h"

/* A program that is started again and again must not fill the log. */
static bool has_doubled(uint64_t count, uint64_t before)
{
	return (count ^ before) > before;
}

void heap_status_report(const volatile struct heap_status *shared, struct heap_status *told,
			struct counters *counters)
{
	struct heap_status status = *shared;

	if (status.bypassed && !told->bypassed)
		log_line(
			"a program's malloc does not come through " HEAP_LIBRARY
			"; put that first in LD_PRELOAD, and link the allocator as a shared library");
	if (status.unbound && !told->unbound)
		log_line(
			"a program's security policy keeps " HEAP_LIBRARY
			" from seeing every free, so its heap is not sampled; let it make its allocator's pages writable, as with MemoryDenyWriteExecute=no");
	if (status.sandboxed && !told->sandboxed)
		log_line(
			"a program has begun to filter its own system calls, or has prepared to, so its heap is no longer sampled; turn its sandbox off to see it");
	if (has_doubled(status.killed, told->killed))
		log_line(
			"process %lu was killed by its seccomp filter, for a system call of " HEAP_LIBRARY
			"; allow wait4 and clock_gettime in the filter, or run the program without the library",
			status.last_killed_pid);
	counters->heaps_started = status.started;
	counters->heaps_bypassed = status.bypassed + status.unbound;
	counters->heaps_sandboxed = status.sandboxed;
	*told = status;
}

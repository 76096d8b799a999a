/*
 * Keeps its mmap lock taken until it is killed, and uses CPU time meanwhile. One thread holds the
 * lock while it maps the zero page all over a large range, and a second waits to write, which shuts
 * out every further reader.
 */
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "burn.h"

#define RANGE (128UL << 30)

static void *write_lock_take(void *unused)
{
	for (;; usleep(1000))
		munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
	return unused;
}

int main(void)
{
	pthread_t writer;

	CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	CHECK(pthread_create(&writer, NULL, write_lock_take, NULL) == 0);
	for (;;)
		munmap(mmap(NULL, RANGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
		       RANGE);
}

/*
 * Uses CPU time while its mmap lock stays taken, by priority inversion on one CPU. An idle-class
 * thread holds the lock while it maps the zero page all over a range, and a second thread waits to
 * write, which shuts out every further reader. It prints a line once that is so.
 */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "burn.h"

#define RANGE (1UL << 30)

static volatile int is_populating;

static void *read_lock_hold(void *unused)
{
	CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){}) == 0);
	for (is_populating = 1;;)
		munmap(mmap(NULL, RANGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1,
			    0),
		       RANGE);
	return unused;
}

static void *write_lock_take(void *unused)
{
	for (;; usleep(1000))
		munmap(mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
	return unused;
}

int main(void)
{
	pthread_t thread;
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	CHECK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
	CHECK(write(STDOUT_FILENO, "", 0) == 0);
	CHECK(pthread_create(&thread, NULL, write_lock_take, NULL) == 0);
	CHECK(pthread_create(&thread, NULL, read_lock_hold, NULL) == 0);
	/* Nothing here may sleep, or the holder would get the CPU and finish. */
	while (!is_populating)
		;
	CHECK(write(STDOUT_FILENO, "\n", 1) == 1);
	for (;;)
		;
}

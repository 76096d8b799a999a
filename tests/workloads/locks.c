/*
 * Threads that wait in known ways. Each prints its name and tid, and "ready" comes once all wait.
 *   locks           every kind of lock, with a holder named keeper, and two deadlocks
 *   locks crowd N   N threads that wait for one mutex
 *   locks busy      threads that run, that sleep briefly, and that take two mutexes in turn
 */
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ROLE(name) static __attribute__((noinline)) void name(void)
#define START(name) start(#name, name)

static pthread_mutex_t left, right, plain, recursive, robust, inheriting, abandoned, own, guard;
static pthread_rwlock_t written, read_held;
static pthread_cond_t never;
static pthread_barrier_t barrier;
static sem_t empty;
static int raw_pi;
static _Atomic int started_tid, may_cross;
static volatile long work;

static void rest(void)
{
	for (;;)
		pause();
}

ROLE(keeper)
{
	pthread_mutex_lock(&plain);
	pthread_mutex_lock(&recursive);
	pthread_mutex_lock(&recursive);
	pthread_mutex_lock(&robust);
	pthread_mutex_lock(&inheriting);
	pthread_rwlock_wrlock(&written);
	pthread_rwlock_rdlock(&read_held);
	raw_pi = gettid();
	rest();
}

#define WAITER(name, call) \
	ROLE(name)         \
	{                  \
		call;      \
		abort();   \
	}

WAITER(on_plain, pthread_mutex_lock(&plain))
WAITER(on_timed, pthread_mutex_timedlock(&plain, &(struct timespec){ .tv_sec = time(0) + 9999 }))
WAITER(on_recursive, pthread_mutex_lock(&recursive))
WAITER(on_robust, pthread_mutex_lock(&robust))
WAITER(on_inheriting, pthread_mutex_lock(&inheriting))
WAITER(on_raw_pi, syscall(SYS_futex, &raw_pi, FUTEX_LOCK_PI_PRIVATE, 0, NULL))
WAITER(on_abandoned, pthread_mutex_lock(&abandoned))
WAITER(reader, pthread_rwlock_rdlock(&written))
WAITER(writer, pthread_rwlock_wrlock(&written))
WAITER(after_readers, pthread_rwlock_wrlock(&read_held))
WAITER(on_semaphore, sem_wait(&empty))
WAITER(on_barrier, pthread_barrier_wait(&barrier))
WAITER(on_condition, (pthread_mutex_lock(&guard), pthread_cond_wait(&never, &guard)))
WAITER(on_itself, (pthread_mutex_lock(&own), pthread_mutex_lock(&own)))
WAITER(backward, (pthread_mutex_lock(&right), may_cross = 1, pthread_mutex_lock(&left)))
WAITER(bystander, pthread_mutex_lock(&left))

ROLE(forward)
{
	pthread_mutex_lock(&left);
	while (!may_cross)
		usleep(1000);
	may_cross = 2;
	pthread_mutex_lock(&right);
	abort();
}

ROLE(spinner)
{
	for (;;)
		work++;
}

ROLE(restless)
{
	for (;;)
		usleep(200);
}

ROLE(contender)
{
	for (;;) {
		pthread_mutex_lock(&left);
		pthread_mutex_lock(&right);
		usleep(50);
		pthread_mutex_unlock(&left);
		usleep(50);
		pthread_mutex_unlock(&right);
	}
}

static void *thread_main(void *role)
{
	started_tid = gettid();
	((void (*)(void))role)();
	abort();
}

static void *abandon(void *mutex)
{
	pthread_mutex_lock(mutex);
	return NULL;
}

static void sleep_await(int tid)
{
	for (char path[64], state = 0; state != 'S'; sched_yield()) {
		FILE *file;

		snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
		file = fopen(path, "r");
		if (!file || fscanf(file, "%*d %*s %c", &state) != 1)
			abort();
		fclose(file);
	}
}

static int start(const char *name, void (*role)(void))
{
	pthread_attr_t attributes;
	pthread_t thread;

	started_tid = 0;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	if (pthread_create(&thread, &attributes, thread_main, role))
		abort();
	pthread_setname_np(thread, name);
	while (!started_tid)
		sched_yield();
	printf("%s %d\n", name, started_tid);
	if (role != spinner)
		sleep_await(started_tid);
	return started_tid;
}

static void mutex_make(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	set(&attributes, value);
	pthread_mutex_init(mutex, &attributes);
}

static void all_start(void)
{
	pthread_t ended;
	int first;

	mutex_make(&recursive, pthread_mutexattr_settype, PTHREAD_MUTEX_RECURSIVE);
	mutex_make(&robust, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
	mutex_make(&inheriting, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
	pthread_barrier_init(&barrier, NULL, 2);
	sem_init(&empty, 0, 0);
	pthread_create(&ended, NULL, abandon, &abandoned);
	pthread_join(ended, NULL);
	START(keeper), START(on_plain), START(on_timed), START(on_recursive), START(on_robust);
	START(on_inheriting), START(on_raw_pi), START(on_abandoned), START(reader), START(writer);
	START(after_readers), START(on_semaphore), START(on_barrier), START(on_condition);
	START(on_itself);
	first = START(forward);
	START(backward);
	while (may_cross != 2)
		usleep(1000);
	sleep_await(first);
	START(bystander), START(bystander), START(bystander);
}

int main(int count, char **arguments)
{
	if (count == 1) {
		all_start();
	} else if (strcmp(arguments[1], "busy") == 0) {
		START(restless), START(contender), START(contender), START(contender);
		START(spinner);
	} else {
		START(keeper);
		for (long i = strtol(arguments[2], NULL, 10); i > 0; i--)
			START(on_plain);
	}
	puts("ready");
	fflush(stdout);
	rest();
}

/*
 * Threads that are busy and idle in known ways. As each ends, it prints its name and, by the
 * kernel's own clocks, its elapsed and its busy seconds.
 *
 * Usage: waits SECONDS KIND...
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, used))
#define AFTER_CALL __asm__ volatile("")
#define MAX_THREADS 512

static double end;
static int pings[2], pongs[2];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static double clock_seconds(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double now(void)
{
	return clock_seconds(CLOCK_MONOTONIC);
}

static inline __attribute__((always_inline)) void spin_for(double seconds)
{
	for (double until = now() + seconds; now() < until;)
		for (volatile int i = 0; i < 200; i++)
			;
}

static inline __attribute__((always_inline)) void sleep_for(double seconds)
{
	nanosleep(&(struct timespec){ (time_t)seconds, (long)(seconds * 1e9) % 1000000000 }, NULL);
	AFTER_CALL;
}

static void cpu_choose(int number)
{
	cpu_set_t allowed, chosen;

	sched_getaffinity(getpid(), sizeof(allowed), &allowed);
	number %= CPU_COUNT(&allowed);
	CPU_ZERO(&chosen);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !number--)
			CPU_SET(cpu, &chosen);
	sched_setaffinity(0, sizeof(chosen), &chosen);
}

static FRAME void first_half(void)
{
	spin_for(0.004);
	AFTER_CALL;
}

static FRAME void second_half(void)
{
	spin_for(0.0041);
	AFTER_CALL;
}

static FRAME void duty(void)
{
	for (unsigned int seed = 1; now() < end; sleep_for(0.01 + rand_r(&seed) % 200 / 1e4)) {
		first_half();
		second_half();
	}
}

static FRAME void migrant(void)
{
	for (int i = 0; now() < end; i++) {
		cpu_choose(i);
		spin_for(0.002);
		sleep_for(0.003);
	}
}

static FRAME void sleeper(void)
{
	sleep_for(end - now());
}

static FRAME void locker(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	AFTER_CALL;
}

static FRAME void rival(void)
{
	cpu_choose(0);
	spin_for(end - now());
}

static FRAME double short_naps(void)
{
	double start = now();

	for (int i = 0; i < 100; i++)
		sleep_for(0.00002);
	return now() - start;
}

static FRAME void long_nap(void)
{
	sleep_for(0.03);
}

/* One wait in a hundred has most of the time. */
static FRAME void mixed(void)
{
	double naps = 0;

	for (; now() < end; long_nap())
		naps += short_naps();
	printf("short_naps %f 0\n", naps);
}

/* Its work in a round is WORK seconds by the clock, which a noisy processor does not stretch. */
static FRAME void ping(void)
{
	double work = strtod(getenv("WORK") ?: "0", NULL), time;
	long rounds = 0;
	char byte = 0;

	cpu_choose(0);
	for (; (time = now()) < end; rounds++) {
		while (now() < time + work)
			;
		if (write(pings[1], "", 1) != 1 || read(pongs[0], &byte, 1) != 1)
			break;
	}
	close(pings[1]);
	printf("rounds %ld 0\n", rounds);
}

static FRAME void pong(void)
{
	char byte;

	cpu_choose(0);
	while (read(pings[0], &byte, 1) == 1 && write(pongs[1], "", 1) == 1)
		;
}

static const struct kind {
	const char *name;
	void (*run)(void);
} kinds[] = { { "duty", duty },	    { "migrant", migrant }, { "sleeper", sleeper },
	      { "locker", locker }, { "rival", rival },	    { "rival2", rival },
	      { "mixed", mixed },   { "ping", ping },	    { "pong", pong } };

static void *thread_run(void *context)
{
	const struct kind *kind = context;
	double start = now();

	prctl(PR_SET_NAME, kind->name);
	kind->run();
	printf("%s %f %f\n", kind->name, now() - start, clock_seconds(CLOCK_THREAD_CPUTIME_ID));
	return NULL;
}

/* By a hypervisor, from all CPUs. The clocks of threads leave it out. */
static double seconds_stolen(void)
{
	FILE *file = fopen("/proc/stat", "re");
	char line[256] = "", *rest = line + strlen("cpu");
	double ticks = 0;

	if (!file)
		return 0;
	if (fgets(line, sizeof(line), file))
		for (int field = 0; field < 8; field++)
			ticks = strtod(rest, &rest);
	fclose(file);
	return ticks / (double)sysconf(_SC_CLK_TCK);
}

int main(int count, char **arguments)
{
	pthread_t threads[MAX_THREADS];
	double stolen = seconds_stolen();
	int started = 0;

	if (count < 3 || count > MAX_THREADS || pipe(pings) || pipe(pongs))
		return 2;
	end = now() + strtod(arguments[1], NULL);
	pthread_mutex_lock(&lock);
	for (int i = 2; i < count; i++)
		for (size_t j = 0; j < sizeof(kinds) / sizeof(*kinds); j++)
			if (strcmp(arguments[i], kinds[j].name) == 0)
				pthread_create(&threads[started++], NULL, thread_run,
					       (void *)&kinds[j]);
	sleep_for(end - now());
	pthread_mutex_unlock(&lock);
	while (started--)
		pthread_join(threads[started], NULL);
	printf("stolen %f 0\n", seconds_stolen() - stolen);
	return 0;
}

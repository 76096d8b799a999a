/*
 * The commands that run in a guest while it is sampled, chosen by argv[0]. Busybox has them too,
 * but no CFI, and decoding its code takes a reader 20 s under emulation.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* settle reads the idle time this often, and judges two spans of this many steps. */
#define STEP_MICROSECONDS 250000
#define SPAN_STEPS 6
/* Of the 300 ticks that two CPUs have in a span. */
#define LEAST_IDLE_TICKS 250

static long idle_ticks(void)
{
	FILE *stat = fopen("/proc/stat", "re");
	char line[256], *field = line + strlen("cpu");
	long ticks = 0;

	if (!stat || !fgets(line, sizeof(line), stat))
		err(1, "/proc/stat");
	fclose(stat);
	for (int i = 0; i < 4; i++)
		ticks = strtol(field, &field, 10);
	return ticks;
}

/* Returns once both CPUs have been all but idle for three seconds. */
static int settle(void)
{
	long ticks[2 * SPAN_STEPS + 1] = {}, *now = &ticks[2L * SPAN_STEPS];

	for (int step = 0;; step++) {
		memmove(ticks, ticks + 1, sizeof(ticks) - sizeof(*ticks));
		*now = idle_ticks();
		if (step >= 2 * SPAN_STEPS && *now - ticks[SPAN_STEPS] > LEAST_IDLE_TICKS &&
		    ticks[SPAN_STEPS] - ticks[0] > LEAST_IDLE_TICKS)
			return 0;
		usleep(STEP_MICROSECONDS);
	}
}

/* Writes to the RAM disk, for two seconds of CPU time. */
static int write_ram_disk(void)
{
	static char block[1 << 20];
	int fd = open("/dev/ram0", O_WRONLY | O_CLOEXEC);

	while (clock() < 2 * CLOCKS_PER_SEC)
		if (fd < 0 || pwrite(fd, block, sizeof(block), 0) < 0 || fsync(fd))
			return -1;
	return close(fd);
}

static int taskset(const char *mask, char **command)
{
	unsigned long cpus = strtoul(mask, NULL, 16);

	return (int)syscall(SYS_sched_setaffinity, 0, sizeof(cpus), &cpus) ?:
		       execvp(command[0], command);
}

/* Runs a command that nothing preempts, on the second CPU. */
static int realtime(char **command)
{
	return sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 99 }) ?:
		       taskset("2", command);
}

static int command_run(const char *name, int count, char **arguments)
{
	if (!strcmp(name, "settle"))
		return settle();
	if (!strcmp(name, "write_ram_disk"))
		return write_ram_disk();
	if (!strcmp(name, "sleep") && count == 1)
		return usleep((useconds_t)(strtod(arguments[0], NULL) * 1e6));
	if (!strcmp(name, "taskset") && count >= 2)
		return taskset(arguments[0], arguments + 1);
	if (!strcmp(name, "realtime") && count >= 1)
		return realtime(arguments);
	if (!strcmp(name, "insmod") && count >= 1)
		return (int)syscall(SYS_finit_module, open(arguments[0], O_RDONLY | O_CLOEXEC),
				    count > 1 ? arguments[1] : "", 0);
	if (!strcmp(name, "rmmod") && count == 1)
		return (int)syscall(SYS_delete_module, arguments[0], 0);
	errno = EINVAL;
	return -1;
}

int main(int count, char **arguments)
{
	if (command_run(program_invocation_short_name, count - 1, arguments + 1))
		err(1, "failed");
	return 0;
}

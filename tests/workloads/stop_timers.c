/* stop_timers PID: disables the perf events of a process, as a CPU that goes offline does. */
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments)
{
	long process = syscall(SYS_pidfd_open, count > 1 ? strtol(arguments[1], NULL, 10) : 0, 0);
	int stopped = 0;

	for (int number = 0; number < 4096; number++) {
		int fd = (int)syscall(SYS_pidfd_getfd, process, number, 0);

		if (fd < 0)
			continue;
		stopped += ioctl(fd, PERF_EVENT_IOC_DISABLE, 0) == 0;
		close(fd);
	}
	return !stopped;
}

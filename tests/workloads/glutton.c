/*
 * glutton CGROUP MODE joins the cgroup, and has the OOM killer called. It runs only in a guest.
 * It prints the pids of its processes.
 *
 *   eat    touches 4 MiB of shared memory, and then anonymous memory without end
 *   crowd  the same with two idle children, and with threads that share the work
 *   quit   is killed by a plain SIGKILL
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

#define BLOCK (1 << 20)
#define SHARED (4 << 20)

/* Where the limit is missing, it gives up before the machine is short of memory. */
#define MAX_BLOCKS 64

void *volatile kept;

FRAME void *gorge(void *unused)
{
	for (int i = 0; i < MAX_BLOCKS; i++) {
		kept = malloc(BLOCK);
		memset(kept, 1, BLOCK);
	}
	KEEP_FRAME();
	return unused;
}

int main(int count, char **arguments)
{
	const char *mode = count == 3 ? arguments[2] : "";
	pthread_t thread;

	if (!*mode || chdir(arguments[1]) || write(open("cgroup.procs", O_WRONLY), "0", 1) != 1)
		return 2;
	if (!strcmp(mode, "quit"))
		raise(SIGKILL);
	dprintf(STDOUT_FILENO, "%d\n", getpid());
	for (int i = 0; i < 2 && !strcmp(mode, "crowd"); i++) {
		pid_t child = fork();

		if (!child)
			return (int)sleep(60);
		dprintf(STDOUT_FILENO, "%d\n", child);
	}
	memset(mmap(NULL, SHARED, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, SHARED);
	for (int i = 0; i < 3 && !strcmp(mode, "crowd"); i++)
		pthread_create(&thread, NULL, gorge, NULL);
	gorge(NULL);
	return 1;
}

#include "daemon/host/files/descriptors.h"

#include <sys/resource.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define MAX_OPEN_FILES 1024
#define MIN_OPEN_FILES 8

/* For the daemon's own use: its maps, its helpers' sockets and up to 32 connections to a backend.
 */
#define RESERVED_DESCRIPTORS 128
#define SPARE_DESCRIPTORS 16 /* of those, for better names */

/* Each CPU has a perf event for records and a timer; with all kinds it has five events. */
#define USUAL_PER_CPU 2
#define MOST_PER_CPU 5

struct close_job {
	struct job job;
	int fd;
};

void descriptors_init(struct descriptors *descriptors, struct inspector *inspector)
{
	size_t cpus = sysconf(_SC_NPROCESSORS_CONF);
	size_t reserved = RESERVED_DESCRIPTORS + USUAL_PER_CPU * cpus;
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	/* A reload has all of these twice for a moment, and there are connections too. */
	limit.rlim_cur = MIN(limit.rlim_max,
			     3 * (RESERVED_DESCRIPTORS + MOST_PER_CPU * cpus + MAX_OPEN_FILES));
	setrlimit(RLIMIT_NOFILE, &limit);
	*descriptors = (struct descriptors){
		.limit = MIN(MAX(limit.rlim_cur, reserved + MIN_OPEN_FILES) - reserved,
			     MAX_OPEN_FILES),
		.inspector = inspector,
	};
}

static void close_run(struct job *job)
{
	close(((struct close_job *)job)->fd);
}

static void close_finish(struct job *job)
{
	free(job);
}

/* The last close of a deleted file, or of a lazily unmounted file system, does the deleting. */
void descriptors_close(struct descriptors *descriptors, int *fd)
{
	struct close_job *job;

	if (*fd < 0)
		return;
	descriptors->count--;
	if (!descriptors->inspector->open.worker) {
		closep(fd);
		return;
	}
	job = NEW(struct close_job);
	*job = (struct close_job){ .job = { .run = close_run, .finish = close_finish },
				   .fd = take_fd(fd) };
	worker_submit(descriptors->inspector->open.worker, &job->job);
}

bool descriptors_can_open(const struct descriptors *descriptors)
{
	return descriptors->count < descriptors->limit;
}

bool descriptors_can_spare(const struct descriptors *descriptors)
{
	return descriptors->count < descriptors->limit + SPARE_DESCRIPTORS;
}

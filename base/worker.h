/*
 * Threads that take blocking work off an event loop. The loop submits a job, a thread runs it, and
 * the loop finishes it. Only the side that has the job touches it, so jobs need no locks. All
 * functions here are the loop's.
 */
#pragma once

#include <stddef.h>

/* The first member of a job's own struct. */
struct job {
	struct job *next;
	void (*run)(struct job *job);
	void (*finish)(struct job *job);
};

struct worker;

/*
 * Each job that has run signals the eventfd @notify_fd, unless that is -1. With one thread, jobs
 * run in order.
 */
int worker_create(const char *name, size_t thread_count, int notify_fd, struct worker **ret);

/* Runs and finishes the jobs that are left. */
void worker_destroy(struct worker *worker);

void worker_submit(struct worker *worker, struct job *job);

/* Finishes the jobs that have run, and returns their number. */
size_t worker_finish(struct worker *worker);

/* The number of jobs submitted and not yet finished. */
size_t worker_backlog(const struct worker *worker);

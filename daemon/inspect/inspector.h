/* The helper process, and the threads that look into other processes through its openers. */
#pragma once

#include "base/worker.h"
#include "daemon/inspect/opener.h"
#include "symbolize/sandbox/reader_pool.h"

/* Only the jobs of @worker, which has one thread, may use @opener. */
struct opener_thread {
	struct opener opener;
	struct worker *worker; /* NULL once the jobs have been cancelled */
};

/* There are three threads, so that one kind of slow work cannot delay another. */
struct inspector {
	struct helper helper;
	struct reader_pool warm_readers;
	struct opener_thread open;   /* mapped files and /proc, which samples wait for */
	struct opener_thread search; /* debug files */
	struct opener_thread peek;   /* process memory, which its owner can make slow to read */
};

/* @inspector starts zeroed. Each finished job signals the eventfd @notify_fd. */
int inspector_init(struct inspector *inspector, uint64_t helper_memory_limit, int notify_fd);
void inspector_deinit(struct inspector *inspector);

void inspector_finish_jobs(struct inspector *inspector);

/* Finishes the jobs that are left and ends the threads. Set the helper's deadline first. */
void inspector_cancel_jobs(struct inspector *inspector);

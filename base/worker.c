#include "base/worker.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/vector.h"

struct job_list {
	struct job *first, *last;
};

struct worker {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct job_list waiting, done;
	bool stopping;
	int notify_fd;
	size_t backlog;
	VECTOR(pthread_t) threads;
};

static void list_append(struct job_list *list, struct job *job)
{
	job->next = NULL;
	*(list->first ? &list->last->next : &list->first) = job;
	list->last = job;
}

static void *worker_main(void *argument)
{
	struct worker *worker = argument;

	for (;;) {
		struct job *job;

		pthread_mutex_lock(&worker->lock);
		while (!worker->waiting.first && !worker->stopping)
			pthread_cond_wait(&worker->changed, &worker->lock);
		job = worker->waiting.first;
		if (job)
			worker->waiting.first = job->next;
		pthread_mutex_unlock(&worker->lock);
		if (!job)
			return NULL;

		job->run(job);

		pthread_mutex_lock(&worker->lock);
		list_append(&worker->done, job);
		pthread_mutex_unlock(&worker->lock);
		if (worker->notify_fd >= 0)
			eventfd_write(worker->notify_fd, 1);
	}
}

int worker_create(const char *name, size_t thread_count, int notify_fd, struct worker **ret)
{
	struct worker *worker = NEW(struct worker);

	pthread_mutex_init(&worker->lock, NULL);
	pthread_cond_init(&worker->changed, NULL);
	worker->notify_fd = notify_fd;
	while (worker->threads.count < thread_count) {
		pthread_t thread;
		int err = pthread_create(&thread, NULL, worker_main, worker);

		if (err) {
			worker_destroy(worker);
			return -err;
		}
		pthread_setname_np(thread, name);
		vector_push(&worker->threads, thread);
	}
	*ret = worker;
	return 0;
}

void worker_destroy(struct worker *worker)
{
	if (!worker)
		return;
	pthread_mutex_lock(&worker->lock);
	worker->stopping = true;
	pthread_cond_broadcast(&worker->changed);
	pthread_mutex_unlock(&worker->lock);
	vector_foreach(thread, &worker->threads)
		pthread_join(*thread, NULL);
	worker_finish(worker);
	vector_free(&worker->threads);
	free(worker);
}

void worker_submit(struct worker *worker, struct job *job)
{
	worker->backlog++;
	pthread_mutex_lock(&worker->lock);
	list_append(&worker->waiting, job);
	pthread_mutex_unlock(&worker->lock);
	pthread_cond_signal(&worker->changed);
}

size_t worker_finish(struct worker *worker)
{
	struct job *job, *next;
	size_t count = 0;

	pthread_mutex_lock(&worker->lock);
	job = worker->done.first;
	worker->done.first = NULL;
	pthread_mutex_unlock(&worker->lock);

	for (; job; job = next, count++) {
		next = job->next;
		worker->backlog--;
		job->finish(job);
	}
	return count;
}

size_t worker_backlog(const struct worker *worker)
{
	return worker->backlog;
}

#include "daemon/host/files/slabs.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/common/log.h"

#define FIRST_PAUSE SECOND
#define LONGEST_PAUSE (30 * SECOND)

/* Publishing waits for an RCU grace period. Until then, a walk that needs the slab sends a copy. */
struct slab_job {
	struct job job;
	struct slabs *slabs;
	uint32_t number;
	int fd;
	int result;
};

static void failure_note(struct slabs *slabs, int err)
{
	slabs->counters->slab_failures++;
	if (!slabs->backoff.failures)
		log_line("the kernel gives no more memory for unwind tables: %s; trying again",
			 error_text(err));
	backoff_fail(&slabs->backoff, clock_now(), FIRST_PAUSE, LONGEST_PAUSE);
}

static void job_destroy(struct slab_job *job)
{
	close(job->fd);
	free(job);
}

static void job_run(struct job *base)
{
	struct slab_job *job = (struct slab_job *)base;

	job->result = bpf_map_update_elem(job->slabs->maps->fds[MAP_SLABS], &job->number, &job->fd,
					  BPF_ANY);
}

static void job_finish(struct job *base)
{
	struct slab_job *job = (struct slab_job *)base;

	if (job->result) {
		failure_note(job->slabs, job->result);
		vector_push(&job->slabs->unpublished, job);
		return;
	}
	job->slabs->backoff = (struct backoff){};
	job_destroy(job);
}

static bool slab_add(void *context, uint32_t number)
{
	struct slabs *slabs = context;
	struct slab_job *job;
	int fd;

	/* There is no worker while the last jobs are finished. */
	if (!slabs->inspector->search.worker)
		return false;
	fd = host_maps_make_slab(slabs->maps, number);
	if (fd < 0) {
		failure_note(slabs, fd);
		return false;
	}
	job = NEW(struct slab_job);
	*job = (struct slab_job){
		.job = { NULL, job_run, job_finish }, .slabs = slabs, .number = number, .fd = fd
	};
	worker_submit(slabs->inspector->search.worker, &job->job);
	return true;
}

void slabs_start(struct slabs *slabs)
{
	slabs->arena->backed = SLAB_PAGES;
	slabs->arena->grow = slab_add;
	slabs->arena->context = slabs;
}

void slabs_deinit(struct slabs *slabs)
{
	vector_foreach(job, &slabs->unpublished)
		job_destroy(*job);
	vector_free(&slabs->unpublished);
}

void slabs_periodic(struct slabs *slabs, uint64_t now)
{
	if (!backoff_allows(&slabs->backoff, now))
		return;
	arena_allow_growth(slabs->arena);
	vector_foreach(job, &slabs->unpublished)
		worker_submit(slabs->inspector->search.worker, &(*job)->job);
	slabs->unpublished.count = 0;
}

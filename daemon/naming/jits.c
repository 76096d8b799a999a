/* Names locations in generated code, from each process's perf map or jitdump file. */
#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/common/log.h"
#include "daemon/naming/naming.h"
#include "symbolize/sandbox/reader.h"

#define MAX_QUERIES 65536

/* Each job holds a descriptor. */
#define MAX_WAITING_JOBS 8

/* A fiftieth of the time may go into reading a process's log, and ten seconds at once. */
#define TIME_SHARE 50
#define MAX_DEBT (10 * SECOND * TIME_SHARE)

struct jit_job {
	struct job job;
	struct namer *namer;
	struct window *window;
	struct jit *jit;
	struct open_file log; /* a descriptor of its own, since the JIT's is renewed */
	uint32_t format;
	struct unnamed_vector unnamed;
	struct name_list answers;
	size_t reads;
	uint64_t duration;
	int result;
};

static int log_scan(struct jit_progress *progress, struct jit_queries *queries,
		    struct name_list *names, void *context)
{
	struct jit_job *job = context;
	uint64_t start = clock_now();
	int err = reader_read_jit(&job->namer->host->inspector.helper, &job->log, progress, queries,
				  names);

	job->reads++;
	job->duration += clock_now() - start;
	return err;
}

static void job_run(struct job *base)
{
	_cleanup_(vector_freep) struct jit_queries asked = {};
	struct jit_job *job = (struct jit_job *)base;
	struct jit *jit = job->jit;

	if (jit->cached_id.inode != job->log.id.inode || jit->cache.progress.format != job->format)
		jit_cache_clear(&jit->cache);
	jit->cache.progress.format = job->format;
	vector_foreach(unnamed, &job->unnamed)
		vector_push(&asked, (struct jit_query){ .spot.address = unnamed->offset,
							.moment = unnamed->moment });
	job->result = jit_cache_resolve(&jit->cache, &asked,
					file_id_same_content(&jit->cached_id, &job->log.id),
					log_scan, job, &job->answers);
	jit->cached_id = job->log.id;
}

static void unverified_count(struct host *host, struct jit *jit)
{
	host->counters.jit_names_unverified++;
	if (!jit->has_unverified && failures_may_log(&host->failures))
		log_line("the perf map of process %lu shows only the moment at which the JVM wrote "
			 "it, so its methods are marked" JIT_UNVERIFIED,
			 jit->key.pid);
	jit->has_unverified = true;
}

static void job_finish(struct job *base)
{
	struct jit_job *job = (struct jit_job *)base;

	job->namer->host->counters.jit_reads += job->reads;
	descriptors_close(&job->namer->host->files.descriptors, &job->log.fd);
	if (job->result && job->result != -ECANCELED)
		jit_report(&job->namer->host->jits, job->jit, reader_explain(job->result));
	job->jit->paid_at = MAX(job->jit->paid_at, clock_now()) + job->duration * TIME_SHARE;
	for (size_t i = 0; i < job->unnamed.count; i++) {
		const struct name_range *range = name_list_find(&job->answers, i);
		const char *name = range && range->depth ?
					   name_list_frame(&job->answers, range, 0).name :
					   NULL;

		if (name && text_ends_with(name, JIT_UNVERIFIED))
			unverified_count(job->namer->host, job->jit);
		location_name_jit(job->window, job->unnamed.items[i].location, name);
	}
	job->jit->holds -= job->unnamed.count;
	job->jit->is_naming = false;
	job->window->jobs--;
	vector_free(&job->unnamed);
	name_list_deinit(&job->answers);
	free(job);
}

static struct jit_job *job_create(struct namer *namer, struct window *window, struct jit *jit)
{
	struct jit_job *job = NEW(struct jit_job);

	*job = (struct jit_job){ { NULL, job_run, job_finish }, namer, window, jit, jit->place.log,
				 .format = jit->place.format };
	job->log.fd = fcntl(jit->place.log.fd, F_DUPFD_CLOEXEC, 0);
	namer->host->files.descriptors.count += job->log.fd >= 0;
	jit->is_naming = true;
	window->jobs++;
	return job;
}

static int unnamed_compare(const void *a, const void *b)
{
	return COMPARE((uintptr_t)((const struct unnamed *)a)->jit,
		       (uintptr_t)((const struct unnamed *)b)->jit);
}

/* A JVM may write its map only as it exits, so the last look is after its exit or the window's end.
 */
void namer_name_jits(struct namer *namer, struct window *window)
{
	VECTOR(struct jit_job *) jobs = {};
	struct jit_job *job = NULL;
	uint64_t now = clock_now();
	size_t kept = 0;

	vector_sort_again(&window->unnamed_in_jits, unnamed_compare);
	vector_foreach(unnamed, &window->unnamed_in_jits) {
		struct jit *jit = unnamed->jit;
		uint64_t last_look = jit->exited_at ?: window->closed;
		bool has_log = jit->place.log.fd >= 0 && jit->paid_at < now + MAX_DEBT;
		bool is_crowded = jobs.count + worker_backlog(namer->worker) >= MAX_WAITING_JOBS;

		if (job && job->jit == jit && job->unnamed.count < MAX_QUERIES) {
			vector_push(&job->unnamed, *unnamed);
		} else if (jit->is_naming || (has_log ? is_crowded : !last_look) ||
			   !jit_refresh(&namer->host->jits, jit, last_look)) {
			window->unnamed_in_jits.items[kept++] = *unnamed;
		} else if (!has_log) {
			location_name_jit(window, unnamed->location, NULL);
			jit->holds--;
		} else {
			job = job_create(namer, window, jit);
			vector_push(&job->unnamed, *unnamed);
			vector_push(&jobs, job);
		}
	}
	window->unnamed_in_jits.count = kept;
	vector_foreach(made, &jobs)
		worker_submit(namer->worker, &(*made)->job);
	vector_free(&jobs);
}

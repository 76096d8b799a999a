#include "daemon/host/processes/jits.h"

#include <errno.h>
#include <signal.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include "daemon/common/log.h"

#define LOOK_INTERVAL (2 * SECOND)
#define LONGEST_STUCK_PAUSE (10 * MINUTE)
#define IDLE_LIFE (5 * MINUTE)

/* Samples of a process may still wait for a file when it has gone. */
#define EXIT_GRACE (2 * SECOND)

struct check_job {
	struct job job;
	struct jits *jits;
	struct jit *jit;
	struct jit_request request;
	uint64_t started;
	int result;
	struct jit_place place;
};

struct sweep {
	struct jits *jits;
	uint64_t now;
	size_t memory;
};

struct jit *jits_find(const struct jits *jits, const struct sample_record *record)
{
	return hashmap_get(&jits->by_key, &(struct jit_key){ record->pid, record->identity });
}

void jit_report(struct jits *jits, struct jit *jit, const char *reason)
{
	jits->failures->counters->file_failures += !jit->reported;
	if (!jit->reported && failures_may_log(jits->failures))
		log_line("cannot name the generated code of process %lu: %s", jit->key.pid, reason);
	jit->reported = true;
}

static void place_close(struct files *files, struct jit_place *place)
{
	descriptors_close(&files->descriptors, &place->directory);
	descriptors_close(&files->descriptors, &place->log.fd);
}

static void check_run(struct job *base)
{
	struct check_job *job = (struct check_job *)base;

	job->started = clock_now();
	job->result = opener_find_jit(&job->jits->inspector->open.opener, &job->request,
				      &job->jit->place, &job->place);
}

/*
 * Entries of a jitdump file have times. A location is reused for at most a second, so that it gets
 * the entry of its own time.
 */
static void place_adopt(struct files *files, struct jit *jit, struct jit_place *place)
{
	struct jit_place old = jit->place;
	uint64_t now = clock_now();

	if (!file_id_same_content(&old.log.id, &place->log.id) ||
	    (place->format == JIT_DUMP && now - jit->serial_since > SECOND)) {
		jit->serial = files->serials++;
		jit->serial_since = now;
	}
	jit->place = *place;
	*place = old;
}

static bool is_gone(const struct jit *jit)
{
	return kill((pid_t)jit->key.pid, 0) && errno == ESRCH;
}

static void check_finish(struct job *base)
{
	struct check_job *job = (struct check_job *)base;
	struct files *files = job->jits->files;
	struct jit *jit = job->jit;
	bool has_place = !job->result || job->result == -EKEYREJECTED;

	jit->is_checking = false;
	jit->holds--;
	jit->checked_at = job->started;
	if (has_place) {
		files->descriptors.count += (job->place.directory >= 0) + (job->place.log.fd >= 0);
		place_adopt(files, jit, &job->place);
		place_close(files, &job->place);
	}
	if (job->result == -EKEYREJECTED)
		jit_report(job->jits, jit, JIT_REFUSED);
	if (jit->place.pins_mount && !jit->is_watched)
		jit->is_watched =
			mount_users_watch(&files->mount_users, jit->key.pid) || is_gone(jit);
	if (job->result == -ETIMEDOUT)
		backoff_fail(&jit->timeouts, clock_now(), LOOK_INTERVAL, LONGEST_STUCK_PAUSE);
	else
		jit->timeouts = (struct backoff){};
	jit->check_at = MAX(jit->timeouts.retry_at,
			    jit->place.log.fd < 0 ? clock_now() + LOOK_INTERVAL : 0);
	free(job);
}

static struct check_job *check_create(struct jits *jits, struct jit *jit)
{
	struct check_job *job = NEW(struct check_job);

	job->job = (struct job){ NULL, check_run, check_finish };
	job->jits = jits;
	job->jit = jit;
	job->request.pid = jit->key.pid;
	job->request.owner = jit->place.owner;
	job->request.started =
		clock_read(CLOCK_REALTIME) - (clock_now() - jit->key.identity.start_time);
	jit->is_checking = true;
	jit->holds++;
	return job;
}

/*
 * A fork also maps its parent's jitdump file. The opener checks the choice, once it knows the
 * process's pid in its own namespace.
 */
static void dump_find(const struct space *space, struct jit_request *request)
{
	const struct span_vector *layers[] = { &space->origin->baseline, &space->spans };
	struct open_request *dump = &request->dump;
	uint32_t pid = request->owner.pid ?: request->pid;

	for (size_t i = 0; i < ARRAY_SIZE(layers); i++) {
		vector_foreach(span, layers[i]) {
			const struct source *source = span->mapping->source;
			struct mapping_route route = { .root = dump->root,
						       .start = span->start,
						       .end = span->end };

			if (source && jit_dump_pid(source->path) && jit_dump_pid(dump->path) != pid)
				mapping_request(span->mapping, &route, dump);
		}
	}
}

static struct jit *jit_create(struct jits *jits, const struct sample_record *record)
{
	struct jit *jit = NEW(struct jit);

	*jit = (struct jit){ .key = { record->pid, record->identity },
			     .serial = jits->files->serials++,
			     .place = { .directory = -1, .log.fd = -1 } };
	hashmap_put(&jits->by_key, jit);
	return jit;
}

bool jits_prepare(struct jits *jits, const struct sample_record *record, const struct space *space)
{
	struct jit *jit = jits_find(jits, record);
	uint64_t time = record->header.time;
	struct check_job *job;

	/* Each takes two descriptors. */
	if (!jit && (jits->by_key.count >= jits->files->descriptors.limit / 4 ||
		     !descriptors_can_spare(&jits->files->descriptors)))
		return true;
	jit = jit ?: jit_create(jits, record);
	jit->last_used = clock_now();
	if (time <= jit->checked_at || time < jit->check_at)
		return true;
	if (jit->is_checking)
		return false;
	job = check_create(jits, jit);
	job->request.dump.root.tid = record->tid;
	if (jit->place.log.fd < 0)
		dump_find(space, &job->request);
	worker_submit(jits->inspector->open.worker, &job->job);
	return false;
}

bool jit_refresh(struct jits *jits, struct jit *jit, uint64_t time)
{
	if (time <= jit->checked_at || !backoff_allows(&jit->timeouts, clock_now()))
		return true;
	if (!jit->is_checking)
		worker_submit(jits->inspector->open.worker, &check_create(jits, jit)->job);
	return false;
}

uint64_t jit_moment(const struct jit *jit, uint64_t time)
{
	if (jit->place.log.fd < 0)
		return NEVER;
	return jit->place.format == JIT_DUMP ? time : jit->place.log.id.size;
}

bool jit_pins_mount_alone(struct jits *jits, struct jit *jit)
{
	if (!jit->is_watched || mount_users_include(&jits->files->mount_users, jit->key.pid))
		return false;
	jit->exited_at = jit->exited_at ?: clock_now();
	return jit->place.directory >= 0 || jit->place.log.fd >= 0;
}

void jit_close(struct jits *jits, struct jit *jit)
{
	place_close(jits->files, &jit->place);
	jit->checked_at = NEVER;
}

static void jit_free(struct files *files, struct jit *jit)
{
	place_close(files, &jit->place);
	jit_cache_clear(&jit->cache);
	free(jit);
}

static bool jit_expire(void *object, void *context)
{
	struct sweep *sweep = context;
	struct jit *jit = object;
	uint64_t idle = sweep->now - jit->last_used;

	if (!jit->holds && (idle > IDLE_LIFE || (idle > EXIT_GRACE && is_gone(jit)))) {
		jit_free(sweep->jits->files, jit);
		return true;
	}
	if (jit->is_naming)
		return false;
	if (sweep->memory + name_list_memory(&jit->cache.names) > sweep->jits->names_limit)
		jit_cache_clear(&jit->cache);
	sweep->memory += name_list_memory(&jit->cache.names);
	return false;
}

void jits_periodic(struct jits *jits)
{
	hashmap_sweep(&jits->by_key, jit_expire,
		      &(struct sweep){ .jits = jits, .now = clock_now() });
}

void jits_deinit(struct jits *jits)
{
	struct jit *jit;

	hashmap_foreach(jit, &jits->by_key)
		jit_free(jits->files, jit);
	hashmap_deinit(&jits->by_key);
}

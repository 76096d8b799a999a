#include "daemon/host/processes/cgroups.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/inspect/container_process.h"
#include "daemon/kernel/programs.h"
#include "proto/profile/labels.h"

#define SET_LIFE (5 * MINUTE)
#define CROWDED_SET_LIFE (2 * SECOND)

/* A runtime may write a container's name this long after the container has started. */
#define NAMING_TIME (15 * SECOND)

#define FIRST_LOOKUP_PAUSE (100 * MILLISECOND)
#define LONGEST_LOOKUP_PAUSE (5 * MINUTE)
#define LOOKUP_TIMEOUT (2 * SECOND)
#define MAX_WAITING_LOOKUPS 1024

struct lookup_job {
	struct job job;
	struct cgroups *cgroups;
	uint64_t key;
	struct container_query query;
	uint64_t started;
	uint64_t age; /* that the container has at least */
	bool has_looked;
	bool is_own;
	struct container container;
};

static void set_free(struct cgroup_set *set)
{
	vector_foreach(path, &set->paths) {
		vector_foreach(level, &path->levels)
			free(level->text);
		vector_free(&path->levels);
	}
	vector_free(&set->paths);
	free(set->path);
	free(set->unit);
	free(set->instance);
	free(set->service);
	container_deinit(&set->container);
	free(set);
}

void cgroups_deinit(struct cgroups *cgroups)
{
	struct cgroup_set *set;

	worker_destroy(TAKE_PTR(cgroups->lookup_worker));
	opener_close(&cgroups->opener);
	hashmap_foreach(set, &cgroups->sets)
		set_free(set);
	hashmap_deinit(&cgroups->sets);
}

static void unit_take(struct cgroup_set *set, const char *unit, bool is_service)
{
	int length = (int)(strrchr(unit, '.') - unit),
	    name_length = MIN((int)strcspn(unit, "@"), length);

	free(set->unit);
	free(set->instance);
	free(set->service);
	set->unit = xstrdup(unit);
	set->instance = name_length < length ? xasprintf("%.*s", length - name_length - 1,
							 unit + name_length + 1) :
					       NULL;
	set->service = is_service && name_length ? xasprintf("%.*s", name_length, unit) : NULL;
}

static void labels_derive(struct cgroup_set *set, const struct cgroup_path *path)
{
	_cleanup_(vector_freep) struct buffer text = {};
	const char *unit = NULL;
	uint32_t user = 0;
	size_t rank;

	vector_foreach(level, &path->levels) {
		/* A session inside a container says nothing about who runs the container. */
		if (container_id_find(level->text, set->container_id))
			set->session_user = set->session_user ?: user;
		if (!user && text_after(level->text, "user@") &&
		    text_ends_with(level->text, ".service"))
			user = text_number_after(level->text, "user@");
		if (text_ends_with(level->text, ".service") ||
		    text_ends_with(level->text, ".scope"))
			unit = level->text;
		if (level != path->levels.items)
			buffer_printf(&text, "/%s", level->text);
	}
	/* Under cgroup v1, some controllers' trees stop short of the innermost unit. */
	rank = path->levels.count + (unit ? MAX_CGROUP_DEPTH : 0);
	if (rank > set->path_rank) {
		free(set->path);
		set->path = xstrdup(text.count ? buffer_string(&text) : "/");
		set->path_rank = rank;
		if (unit)
			unit_take(set, unit,
				  text_ends_with(unit, ".service") && !unit_is_anonymous(unit));
	}
	/* A service with containers below it is their runtime, unless Podman runs it. */
	if (set->container_id[0] && !strstr(set->path ?: "", ".service/libpod-payload-"))
		free(TAKE_PTR(set->service));
}

void cgroups_add(struct cgroups *cgroups, uint32_t sampler, const struct cgroup_record *record,
		 size_t size)
{
	size_t depth = (size - offsetof(struct cgroup_record, levels)) / sizeof(record->levels[0]);
	struct cgroup_set *set = cgroups_find(cgroups, record->key);
	struct cgroup_path path = { .hierarchy = record->hierarchy };

	if (!set) {
		set = NEW(struct cgroup_set);
		set->key = record->key;
		set->first_seen = clock_now();
		hashmap_put(&cgroups->sets, set);
	}
	/* The kernel side sends a set only while it has no verdict. */
	set->verdicts[sampler] = CGROUP_UNJUDGED;
	set->last_used = clock_now();
	set->retired = false;
	vector_foreach(known, &set->paths)
		if (known->hierarchy == path.hierarchy)
			return;
	set->is_cut |= depth == MAX_CGROUP_DEPTH && record->levels[depth - 1].name[0];
	while (depth--) {
		const struct cgroup_level *level = &record->levels[depth];

		vector_push(&path.levels,
			    (struct cgroup_name){
				    level->inode,
				    xasprintf("%.*s", (int)sizeof(level->name), level->name) });
	}
	vector_push(&set->paths, path);
	labels_derive(set, &path);
	set->version = ++cgroups->versions;
}

struct cgroup_set *cgroups_find(const struct cgroups *cgroups, uint64_t key)
{
	return hashmap_get(&cgroups->sets, &key);
}

static void lookup_run(struct job *base)
{
	struct lookup_job *job = (struct lookup_job *)base;
	_cleanup_(closep) int root = container_root_open();

	job->started = clock_now();
	job->has_looked = root >= 0;
	if (container_look_up(&job->cgroups->opener, &job->query, &job->container))
		return;
	job->age = container_age(job->query.pid, job->query.id);
	job->is_own = container_is_own(job->query.pid, job->query.id);
}

static void lookup_finish(struct job *base)
{
	struct lookup_job *job = (struct lookup_job *)base;
	struct cgroup_set *set = cgroups_find(job->cgroups, job->key);

	if (set) {
		uint64_t settled = set->first_seen + NAMING_TIME;
		struct container old = set->container;

		set->container = job->container;
		job->container = old;
		set->version = ++job->cgroups->versions;
		set->looking_since = 0;
		set->is_own |= job->is_own;
		memset(set->verdicts, CGROUP_UNJUDGED, sizeof(set->verdicts));
		backoff_fail(&set->lookups, clock_now(), FIRST_LOOKUP_PAUSE, LONGEST_LOOKUP_PAUSE);
		if (job->started < settled)
			set->lookups.retry_at = MIN(set->lookups.retry_at, settled);
		set->is_nameless |=
			job->has_looked && (job->age >= NAMING_TIME || job->started >= settled);
	}
	container_deinit(&job->container);
	free(job);
}

struct container_query cgroup_set_query(const struct cgroup_set *set, uint32_t pid)
{
	/* A cut path may lie in anybody's session. No user has the last id. */
	struct container_query query = { .pid = pid,
					 .session_user =
						 set->is_cut ? UINT32_MAX : set->session_user };

	memcpy(query.id, set->container_id, sizeof(query.id));
	return query;
}

bool cgroup_set_may_get_named(const struct cgroup_set *set)
{
	return set->container_id[0] && !set->container.name && !set->is_nameless;
}

bool cgroup_set_lacks_name(const struct cgroup_set *set)
{
	return set->container_id[0] && !set->container.name && !(set->is_nameless && set->is_own);
}

bool cgroups_name_container(struct cgroups *cgroups, struct cgroup_set *set, uint32_t pid)
{
	struct lookup_job *job;

	if (!set->container_id[0] || set->container.name)
		return true;
	if (set->looking_since)
		return clock_now() - set->looking_since > LOOKUP_TIMEOUT;
	if (!backoff_allows(&set->lookups, clock_now()) ||
	    worker_backlog(cgroups->lookup_worker) >= MAX_WAITING_LOOKUPS)
		return true;
	job = NEW(struct lookup_job);
	*job = (struct lookup_job){ { NULL, lookup_run, lookup_finish },
				    cgroups,
				    .key = set->key,
				    .query = cgroup_set_query(set, pid) };
	set->looking_since = clock_now();
	worker_submit(cgroups->lookup_worker, &job->job);
	return false;
}

void cgroups_set_verdict_map(struct cgroups *cgroups, uint32_t sampler, int map)
{
	struct cgroup_set *set;

	cgroups->verdict_maps[sampler] = map;
	hashmap_foreach(set, &cgroups->sets)
		set->verdicts[sampler] = CGROUP_UNJUDGED;
}

void cgroups_set_verdict(const struct cgroups *cgroups, struct cgroup_set *set, uint32_t sampler,
			 enum cgroup_verdict verdict, bool is_final)
{
	set->verdicts[sampler] = verdict;
	if (!is_final)
		return;
	bpf_map_update_elem(cgroups->verdict_maps[sampler], &set->key, &(uint32_t){ verdict },
			    BPF_EXIST);
}

/*
 * A set leaves the kernel side's maps one lifetime before it is freed, since samples that name it
 * may be on their way.
 */
static bool set_expire(void *object, void *context)
{
	const struct cgroups *cgroups = context;
	struct cgroup_set *set = object;
	bool crowded = cgroups->sets.count > MAX_CGROUP_SETS / 2;

	if (clock_now() - set->last_used < (crowded ? CROWDED_SET_LIFE : SET_LIFE))
		return false;
	if (set->retired) {
		set_free(set);
		return true;
	}
	for (size_t i = 0; i < MAX_SAMPLERS; i++)
		if (cgroups->verdict_maps[i])
			bpf_map_delete_elem(cgroups->verdict_maps[i], &set->key);
	set->retired = true;
	set->last_used = clock_now();
	return false;
}

void cgroups_periodic(struct cgroups *cgroups)
{
	hashmap_sweep(&cgroups->sets, set_expire, cgroups);
}

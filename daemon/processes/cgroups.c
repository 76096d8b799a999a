#include "daemon/processes/cgroups.h"

#include <bpf/bpf.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/sampling/sampler.h"

#define SET_LIFE (5 * MINUTE)
#define CROWDED_SET_LIFE (2 * SECOND)

static void set_free(struct cgroup_set *set)
{
	vector_foreach(path, &set->paths) {
		vector_foreach(level, &path->levels)
			free(level->text);
		vector_free(&path->levels);
	}
	vector_free(&set->paths);
	free(set->unit);
	free(set->service);
	free(set);
}

void cgroups_deinit(struct cgroups *cgroups)
{
	struct cgroup_set *set;

	hashmap_foreach(set, &cgroups->sets)
		set_free(set);
	hashmap_deinit(&cgroups->sets);
}

/* Every runtime names a container's cgroup by its id: docker-ID.scope, crio-ID.scope, ID. */
static void container_id_find(struct cgroup_set *set, const char *name)
{
	/* A container's monitor runs outside it. */
	if (strstr(name, "conmon"))
		return;
	for (size_t length; *name; name += length ?: 1) {
		length = strspn(name, "0123456789abcdef");
		if (length == CONTAINER_ID_LENGTH)
			memcpy(set->container_id, name, length);
	}
}

static void labels_derive(struct cgroup_set *set, const struct cgroup_path *path)
{
	const char *unit = NULL;

	vector_foreach(level, &path->levels) {
		container_id_find(set, level->text);
		if (text_ends_with(level->text, ".service") ||
		    text_ends_with(level->text, ".scope"))
			unit = level->text;
	}
	/* Under cgroup v1, some controllers' trees stop short of the innermost unit. */
	if (unit && path->levels.count > set->unit_depth) {
		free(set->unit);
		set->unit = xstrdup(unit);
		set->unit_depth = path->levels.count;
	}
	free(set->service);
	set->service = NULL;
	if (set->unit && !set->container_id[0] && text_ends_with(set->unit, ".service")) {
		size_t length =
			MIN(strcspn(set->unit, "@"), strlen(set->unit) - strlen(".service"));

		set->service = length ? xasprintf("%.*s", (int)length, set->unit) : NULL;
	}
}

void cgroups_add(struct cgroups *cgroups, const struct cgroup_record *record, size_t size)
{
	size_t depth = (size - offsetof(struct cgroup_record, levels)) / sizeof(record->levels[0]);
	struct cgroup_set *set = cgroups_find(cgroups, record->key);
	struct cgroup_path path = { .hierarchy = record->hierarchy };

	if (!set) {
		set = NEW(struct cgroup_set);
		set->key = record->key;
		hashmap_put(&cgroups->sets, set);
	}
	/* The kernel side sends a set only while it has no verdict. */
	set->verdict = CGROUP_UNJUDGED;
	set->last_used = clock_now();
	set->retired = false;
	vector_foreach(known, &set->paths)
		if (known->hierarchy == path.hierarchy)
			return;
	while (depth--) {
		const struct cgroup_level *level = &record->levels[depth];

		vector_push(&path.levels,
			    (struct cgroup_name){
				    level->inode,
				    xasprintf("%.*s", (int)sizeof(level->name), level->name) });
	}
	vector_push(&set->paths, path);
	labels_derive(set, &path);
}

struct cgroup_set *cgroups_find(const struct cgroups *cgroups, uint64_t key)
{
	return hashmap_get(&cgroups->sets, &key);
}

void cgroups_set_verdict(const struct cgroups *cgroups, struct cgroup_set *set,
			 enum cgroup_verdict verdict)
{
	set->verdict = verdict;
	bpf_map_update_elem(cgroups->verdicts, &set->key, &(uint32_t){ verdict }, BPF_EXIST);
}

/* The kernel side forgets a set first, since samples that name it may be on their way. */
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
	bpf_map_delete_elem(cgroups->verdicts, &set->key);
	set->retired = true;
	set->last_used = clock_now();
	return false;
}

void cgroups_tend(struct cgroups *cgroups)
{
	hashmap_sweep(&cgroups->sets, set_expire, cgroups);
}

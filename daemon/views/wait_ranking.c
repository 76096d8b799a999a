#include "daemon/views/wait_ranking.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/text.h"
#include "proto/profile/call_paths.h"
#include "proto/profile/labels.h"

struct builder {
	struct wait_ranking *ranking;
	const struct profile *profile;
	struct call_paths paths;
	struct interner place_tids;
	struct buffer text;
};

bool profile_has_waits(const struct profile *profile)
{
	const char *type = profile_string(profile, profile->types[profile->default_type].name);

	return (text_equal(type, "wall") || text_equal(type, "wall_idle")) &&
	       !profile_is_difference(profile) && profile_has_label(profile, WAIT_KEY);
}

/* The row with the name in builder->text. Rows of one name differ by @qualifier. */
static struct wait_row *row_of(struct builder *builder, struct wait_rows *rows, uint64_t qualifier)
{
	size_t length = builder->text.count;
	uint32_t number;

	buffer_append(&builder->text, &qualifier, sizeof(qualifier));
	number = interner_add(&rows->keys, builder->text.items, builder->text.count);
	builder->text.count = length;
	if (number == rows->count)
		vector_push(rows, (struct wait_row){ .name = xstrdup(buffer_string(&builder->text)),
						     .number = number });
	builder->text.count = 0;
	return &rows->items[number];
}

static bool accepts_connections(const struct call_paths *paths)
{
	const struct call_path *path = &paths->path;

	for (size_t i = path->count; i-- && path->items[i].origin == ORIGIN_SYSTEM;)
		if (strstr(paths->table.rows.items[path->items[i].row].name, "accept"))
			return true;
	return false;
}

/* Threads of .NET and the BEAM that spend their lives reading a pipe for signals or commands. */
static bool is_listener(const char *thread)
{
	return fnmatch("@(.NET @(SynchManag|DebugPipe|File Watch|SigHandler)|sys_sig_dispatc|"
		       "+([0-9])_aux)",
		       thread, FNM_EXTMATCH) == 0;
}

static bool is_idle(const struct builder *builder, const struct profile_sample *sample,
		    enum wait_reason reason)
{
	if (reason == WAIT_PIPE || reason == WAIT_OTHER)
		return is_listener(profile_label_text(builder->profile, sample, "thread_name"));
	return reason == WAIT_CONDITION || reason == WAIT_POLL || reason == WAIT_TIMER ||
	       reason == WAIT_CHILD ||
	       (reason == WAIT_NETWORK && accepts_connections(&builder->paths));
}

static uint32_t label_string(const struct profile *profile, const struct profile_sample *sample,
			     const char *key)
{
	const struct profile_label *label = profile_label(profile, sample, key);

	return label ? label->text : 0;
}

/* Where a thread stands while it has no CPU says nothing about the cause. */
static struct wait_row *place_add(struct builder *builder, const struct profile_sample *sample,
				  enum wait_reason reason, uint64_t value)
{
	const struct profile *profile = builder->profile;
	uint32_t process = label_string(profile, sample, "comm");
	int64_t tid = profile_label_number(profile, sample, "tid");
	uint32_t known = interner_count(&builder->place_tids);
	bool idle = is_idle(builder, sample, reason);
	struct wait_row *row;

	if (reason == WAIT_CPU || reason == WAIT_THROTTLED)
		buffer_append_string(&builder->text, reason == WAIT_CPU ?
							     "cpu, in a run queue" :
							     "throttled by its cgroup");
	else
		call_path_describe(&builder->paths, activity_name(reason), false, &builder->text);
	row = row_of(builder, &builder->ranking->places, (uint64_t)process << 1 | idle);
	row->total += value;
	row->process = process;
	row->reason = reason;
	row->is_idle = idle;
	if (tid && interner_add(&builder->place_tids, (int64_t[]){ row->number, tid },
				2 * sizeof(int64_t)) == known)
		row->threads++;
	builder->ranking->has_several_processes |=
		process != builder->ranking->places.items[0].process;
	return row;
}

static void holder_add(struct builder *builder, const struct profile_sample *sample, uint32_t place,
		       uint64_t value)
{
	const char *holder = profile_label_text(builder->profile, sample, HOLDER_KEY);
	struct wait_row *row;

	if (!*holder)
		return;
	buffer_append_string(&builder->text, holder);
	row = row_of(builder, &builder->ranking->holders, place);
	row->total += value;
	row->place = place;
}

static const char *entry_find(const struct call_paths *paths)
{
	for (size_t i = paths->path.start; i < paths->path.count; i++)
		if (paths->path.items[i].origin == ORIGIN_OWN)
			return paths->table.rows.items[paths->path.items[i].row].name;
	return NULL;
}

static void thread_add(struct builder *builder, const struct profile_sample *sample,
		       const struct wait_row *place, uint64_t value)
{
	const struct profile *profile = builder->profile;
	uint32_t name = label_string(profile, sample, "thread_name") ?: place->process;
	int64_t tid = profile_label_number(profile, sample, "tid");
	struct wait_row *row;
	const char *entry;

	buffer_append_string(&builder->text, profile_string(profile, name));
	if (tid)
		buffer_printf(&builder->text, " %ld", tid);
	row = row_of(builder, &builder->ranking->threads, place->process);
	row->process = place->process;
	row->parts[place->reason] += value;
	row->total += place->is_idle ? 0 : value;
	/* A thread that has only its process's name is known by what it runs. */
	if (place->is_idle || value <= row->heaviest || name != place->process || !tid)
		return;
	entry = entry_find(&builder->paths);
	row->heaviest = value;
	free(row->entry);
	row->entry = entry ? xstrdup(entry) : NULL;
}

static int rows_compare(const void *left, const void *right)
{
	const struct wait_row *a = left, *b = right;

	return a->total != b->total ? (a->total < b->total) - (a->total > b->total) :
				      strcmp(a->name, b->name);
}

void wait_ranking_make(struct wait_ranking *ranking, const struct profile *profile)
{
	struct builder builder = { .ranking = ranking, .profile = profile };

	*ranking = (struct wait_ranking){};
	call_paths_init(&builder.paths, profile);
	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		enum wait_reason reason = wait_reason_of(profile, &sample);
		int64_t value = sample.values[profile->default_type];
		const struct wait_row *place;

		if (value <= 0)
			continue;
		/* Lost samples have no reason, nor have the waits of an older profile. */
		if (reason == WAIT_REASONS &&
		    !text_equal(profile_label_text(profile, &sample, THREAD_STATE_KEY), "running"))
			reason = WAIT_OTHER;
		call_paths_of(&builder.paths, &sample);
		place = place_add(&builder, &sample, reason, value);
		ranking->totals[place->is_idle][reason] += value;
		holder_add(&builder, &sample, place->number, value);
		thread_add(&builder, &sample, place, value);
	}
	call_paths_deinit(&builder.paths);
	interner_deinit(&builder.place_tids);
	vector_free(&builder.text);
	vector_sort(&ranking->places, rows_compare);
	vector_sort(&ranking->holders, rows_compare);
	vector_sort(&ranking->threads, rows_compare);
}

static void rows_deinit(struct wait_rows *rows)
{
	vector_foreach(row, rows) {
		free(row->name);
		free(row->entry);
	}
	interner_deinit(&rows->keys);
	vector_free(rows);
}

void wait_ranking_deinit(struct wait_ranking *ranking)
{
	rows_deinit(&ranking->places);
	rows_deinit(&ranking->holders);
	rows_deinit(&ranking->threads);
}

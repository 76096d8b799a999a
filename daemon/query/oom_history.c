#include "daemon/query/oom_history.h"

#include "base/clock.h"
#include "base/text.h"
#include "proto/profile/oom_kills.h"

/* A victim takes a while to exit, and its last memory is in the window of its exit. */
#define EXIT_TIME (5 * SECOND)

static bool overlaps(const struct window_file *file, struct time_range range)
{
	return file->time < range.until && file->time + file->duration >= range.since;
}

static uint64_t middle_of(const struct window_file *file)
{
	return file->time + file->duration / 2;
}

void oom_history_fit(int folder, const struct window_files *windows, struct time_range range,
		     const struct selector *selector, size_t limit, struct profile *profile)
{
	vector_foreach(file, windows) {
		_cleanup_(profile_destroyp) struct profile *window = NULL;
		_cleanup_(window_summary_deinit) struct window_summary summary = {};

		if (overlaps(file, range) &&
		    (middle_of(file) < range.since || middle_of(file) >= range.until) &&
		    !history_summary(folder, file, limit, &summary) && summary.kills.count &&
		    !history_read(folder, file, limit, &window))
			oom_kills_copy(window, selector, profile);
	}
	oom_kills_keep_range(profile, range.since, range.until);
}

static bool holds_memory_of(const struct profile *window, uint64_t pid)
{
	for (uint32_t i = 0; i < profile_sample_count(window); i++) {
		struct profile_sample sample = profile_sample(window, i);

		if (sample.values[window->default_type] > 0 &&
		    (uint64_t)profile_label_number(window, &sample, "pid") == pid)
			return true;
	}
	return false;
}

/* Of @windows, which are in order, takes the last that is near the kill and has the victim. */
static void lead_find(int folder, const struct window_files *windows, const struct oom_kill *kill,
		      size_t limit, struct oom_leads *ret)
{
	for (size_t i = windows->count; i--;) {
		_cleanup_(profile_destroyp) struct profile *window = NULL;
		const struct window_file *file = &windows->items[i];
		struct time_range near = { .since = kill->time - MIN(kill->time, file->duration),
					   .until = kill->time + EXIT_TIME };

		if (!overlaps(file, near) || history_read(folder, file, limit, &window) ||
		    !holds_memory_of(window, kill->pid))
			continue;
		vector_push(ret, (struct oom_lead){ .time = kill->time,
						    .pid = kill->pid,
						    .kind = file->kind,
						    .since = file->time,
						    .until = file->time + file->duration });
		return;
	}
}

void oom_history_find_stacks(int folder, const struct profile *profile, size_t limit,
			     struct oom_leads *ret)
{
	_cleanup_(oom_kills_deinit) struct oom_kills kills = {};

	oom_kills_list(profile, &kills);
	oom_kills_shorten(&kills, OOM_USUAL_ROWS);
	for (enum kind kind = 0; kills.count && kind < KIND_COUNT; kind++) {
		_cleanup_(vector_freep) struct window_files windows = {};

		if (!text_equal(kinds[kind].types[kinds[kind].default_type].unit, "bytes"))
			continue;
		folder_list_kind(folder, kind, &windows);
		vector_sort(&windows, window_file_compare);
		vector_foreach(kill, &kills)
			if (kill->pid)
				lead_find(folder, &windows, kill, limit, ret);
	}
}

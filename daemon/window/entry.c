#include "daemon/window/entry.h"

#include "base/text.h"
#include "proto/profile/waits.h"

#define MAX_SAMPLE_LABELS (MAX_SERIES_LABELS + MAX_CONTEXT_LABELS + 16)

struct label_list {
	struct profile_label items[MAX_SAMPLE_LABELS];
	size_t count;
};

/* The first label with a key wins, so the user's go first. */
static void label_add(struct profile *profile, struct label_list *list, const char *key,
		      const char *text, int64_t number)
{
	struct profile_label label;

	if (!(text && *text) && !number)
		return;
	label.key = profile_add_string(profile, key);
	label.text = text ? profile_add_string(profile, text) : 0;
	label.number = number;
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].key == label.key)
			return;
	if (list->count < MAX_SAMPLE_LABELS)
		list->items[list->count++] = label;
}

static void labels_begin(struct window *window, struct label_list *list,
			 const struct label_vector *labels)
{
	list->count = 0;
	vector_foreach(label, labels)
		label_add(window->profile, list, label->key, label->value, 0);
}

enum keeping keeping_choose(const struct window *window)
{
	size_t memory = window_memory(window), limit = window->settings->memory_limit;

	return memory < limit / 16 * 11 ? KEEPS_THREAD_LABELS :
	       memory < limit / 4 * 3	? KEEPS_IDS :
	       memory < limit		? KEEPS_STACK :
	       memory <= limit / 8 * 9	? KEEPS_NAMES :
					  KEEPS_NOTHING;
}

static void activity_add(struct profile *profile, struct label_list *list,
			 const struct activity *activity, enum keeping keeping)
{
	if (!activity)
		return;
	label_add(profile, list, THREAD_STATE_KEY, activity->state, 0);
	label_add(profile, list, WAIT_KEY, activity->wait, 0);
	if (keeping < KEEPS_THREAD_LABELS)
		return;
	label_add(profile, list, WOKEN_BY_KEY, activity->woken_by, 0);
	label_add(profile, list, HOLDER_KEY, NULL, activity->holder);
}

static bool is_of_activity(const char *key)
{
	return text_equal(key, WAIT_KEY) || text_equal(key, WOKEN_BY_KEY) ||
	       text_equal(key, HOLDER_KEY);
}

uint32_t entry_other_labels(struct window *window, const char *name,
			    const struct activity *activity)
{
	struct label_list list;

	labels_begin(window, &list, window->settings->other_labels);
	label_add(window->profile, &list, "comm", name, 0);
	label_add(window->profile, &list, "thread_name", name, 0);
	activity_add(window->profile, &list, activity, KEEPS_NOTHING);
	return profile_add_labels(window->profile, list.items, list.count);
}

static struct thread_key thread_key_of(struct entry entry, bool of_thread)
{
	const struct sample_record *record = &entry.finished->sample->record;
	bool with_ids = entry.keeping >= KEEPS_IDS;

	return (struct thread_key){ .labelling = entry.finished->labelling,
				    .pid = with_ids ? record->pid : 0,
				    .tid = with_ids && of_thread ? record->tid : 0,
				    .comm = record->comm,
				    .thread_name = of_thread ? record->thread_name : (union comm){},
				    .is_compat = record->flags & SAMPLE_COMPAT };
}

/* A thread's next sample mostly has the same labels, so their set is remembered. */
static uint32_t thread_label_set(struct window *window, struct entry entry, bool of_thread)
{
	struct thread_key key = thread_key_of(entry, of_thread);
	struct remembered_labels *known = &window->labels[key.tid % REMEMBERED_LABELS];
	struct profile *profile = window->profile;
	struct label_list list;

	if (known->label_set && memcmp(&known->key, &key, sizeof(key)) == 0)
		return known->label_set - 1;
	labels_begin(window, &list, entry.finished->labels);
	label_add(profile, &list, "pid", NULL, key.pid);
	label_add(profile, &list, "tid", NULL, key.tid);
	label_add(profile, &list, "comm", key.comm.text, 0);
	label_add(profile, &list, "thread_name", key.thread_name.text, 0);
	label_add(profile, &list, "compat", key.is_compat ? "true" : NULL, 0);
	known->key = key;
	known->label_set = 1 + profile_add_labels(profile, list.items, list.count);
	return known->label_set - 1;
}

uint32_t entry_labels(struct window *window, struct entry entry, bool of_thread,
		      const struct activity *activity)
{
	struct profile *profile = window->profile;
	struct label_list list;
	uint32_t set;

	if (entry.keeping == KEEPS_NOTHING)
		return entry_other_labels(window, "[other]", activity);
	set = thread_label_set(window, entry, of_thread);
	if (!activity && !entry.finished->thread_labels->labels.count)
		return set;
	list.count = interner_size(&profile->label_sets, set) / sizeof(*list.items);
	memcpy(list.items, interner_get(&profile->label_sets, set),
	       list.count * sizeof(*list.items));
	activity_add(profile, &list, activity, entry.keeping);
	if (of_thread && entry.keeping == KEEPS_THREAD_LABELS)
		vector_foreach(label, &entry.finished->thread_labels->labels)
			if (!activity || !is_of_activity(label->key))
				label_add(profile, &list, label->key, label->value, 0);
	return profile_add_labels(profile, list.items, list.count);
}

bool window_keeps_moment(const struct window *window)
{
	const struct window_settings *settings = window->settings;

	return settings->keeps_moments && window_memory(window) < settings->memory_limit / 3 * 2;
}

uint32_t entry_add(struct window *window, uint32_t labels, const int64_t *values, uint64_t time)
{
	uint32_t number = profile_add_sample(window->profile, labels, window->stack.items,
					     window->stack.count, values);

	if (time && window_keeps_moment(window))
		profile_add_moment(window->profile, number, time, 0, values);
	return number;
}

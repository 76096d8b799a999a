#include "daemon/window/wait_labels.h"

#include "base/alloc.h"
#include "proto/profile/call_paths.h"
#include "proto/profile/rewrite.h"
#include "proto/profile/wait_frames.h"
#include "proto/profile/waits.h"

/* In bytes. */
#define MAX_HOLDER_TEXT 400

/* Its waiters mostly time out, so nothing tells which thread had it. */
#define GLOBAL_LOCK_HOLDER "another thread, with the interpreter's global lock"

/* All by the number of a sample. */
struct completion {
	struct wait_meaning *meanings;
	uint32_t *holders;    /* the number of the holder's sample plus 1, or 0; only for locks */
	uint32_t *activities; /* strings; only for the samples of holders */
	uint32_t next;
	uint32_t wait_key, holder_key;
};

static uint32_t activity_make(struct profile *profile, struct call_paths *paths, uint32_t number,
			      enum wait_reason reason)
{
	struct profile_sample sample = profile_sample(profile, number);
	_cleanup_(vector_freep) struct buffer text = {};

	call_paths_of(paths, &sample);
	call_path_describe(paths, activity_name(reason), true, &text);
	return profile_add_bytes(profile, text.items, MIN(text.count, MAX_HOLDER_TEXT));
}

/* A holder that was queued for the same lock stands for the thread that it had waited for. */
static uint32_t holder_find(const struct profile *profile, const struct completion *completion,
			    const struct profile_sample *sample)
{
	uint32_t holder = profile_label_number(profile, sample, HOLDER_KEY);
	struct profile_sample its;

	if (!holder || completion->meanings[holder - 1].reason != WAIT_LOCK)
		return holder;
	its = profile_sample(profile, holder - 1);
	if (its.depth != sample->depth ||
	    memcmp(its.locations, sample->locations, its.depth * sizeof(*its.locations)) != 0)
		return holder;
	return completion->holders[holder - 1];
}

static void activities_make(struct profile *profile, struct completion *completion)
{
	struct call_paths paths;
	bool has_paths = false;

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		uint32_t holder = completion->holders[i];

		if (!holder-- || completion->activities[holder])
			continue;
		if (!has_paths)
			call_paths_init(&paths, profile);
		has_paths = true;
		completion->activities[holder] =
			activity_make(profile, &paths, holder, completion->meanings[holder].reason);
	}
	if (has_paths)
		call_paths_deinit(&paths);
}

static void sample_complete(struct profile *profile, const struct profile_sample *sample,
			    struct sample_change *change, void *context)
{
	struct completion *completion = context;
	uint32_t holder = completion->holders[completion->next];
	struct wait_meaning meaning = completion->meanings[completion->next++];
	struct profile_label added = { .key = completion->holder_key };
	size_t kept = 0;

	change->is_dropped = meaning.reason != WAIT_REASONS && !sample->values[0];
	vector_foreach(label, &change->labels) {
		if (label->key == completion->wait_key && meaning.reason != WAIT_REASONS)
			label->text = profile_add_string(profile, wait_name(meaning.reason));
		if (label->key != completion->holder_key || !label->number)
			change->labels.items[kept++] = *label;
	}
	change->labels.count = kept;
	if (meaning.is_global_lock)
		added.text = profile_add_string(profile, GLOBAL_LOCK_HOLDER);
	else if (holder)
		added.text = completion->activities[holder - 1];
	if (added.text)
		vector_push(&change->labels, added);
}

void wait_labels_complete(struct profile *profile)
{
	uint32_t count = profile_sample_count(profile);
	_cleanup_(wait_frames_deinit) struct wait_frames frames = { .profile = profile };
	_cleanup_(freep) struct wait_meaning *meanings = xcalloc(count, sizeof(*meanings));
	_cleanup_(freep) uint32_t *holders = xcalloc(count, sizeof(*holders));
	_cleanup_(freep) uint32_t *activities = xcalloc(count, sizeof(*activities));
	struct completion completion = { .meanings = meanings,
					 .holders = holders,
					 .activities = activities,
					 .wait_key = profile_add_string(profile, WAIT_KEY),
					 .holder_key = profile_add_string(profile, HOLDER_KEY) };

	for (uint32_t i = 0; i < count; i++) {
		struct profile_sample sample = profile_sample(profile, i);

		meanings[i].reason = wait_reason_of(profile, &sample);
		if (meanings[i].reason == WAIT_FUTEX)
			meanings[i] = futex_meaning(&frames, &sample);
		else if (meanings[i].reason == WAIT_POLL)
			meanings[i].reason = poll_reason(&frames, &sample);
		/* A holder's sample is older than its waiter's. */
		if (meanings[i].reason == WAIT_LOCK)
			holders[i] = holder_find(profile, &completion, &sample);
	}
	activities_make(profile, &completion);
	profile_rewrite(profile, sample_complete, &completion);
}

#include "daemon/window/wait_labels.h"

#include "base/alloc.h"
#include "proto/profile/call_paths.h"
#include "proto/profile/futexes.h"
#include "proto/profile/rewrite.h"
#include "proto/profile/waits.h"

/* In bytes. */
#define MAX_HOLDER_TEXT 400

/* All by the number of a sample. */
struct completion {
	enum wait_reason *reasons;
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

static void activities_make(struct profile *profile, struct completion *completion)
{
	struct call_paths paths;
	bool has_paths = false;

	for (uint32_t i = 0; i < profile_sample_count(profile); i++) {
		struct profile_sample sample = profile_sample(profile, i);
		uint64_t holder = profile_label_number(profile, &sample, HOLDER_KEY);

		if (completion->reasons[i] != WAIT_LOCK || !holder-- ||
		    completion->activities[holder])
			continue;
		if (!has_paths)
			call_paths_init(&paths, profile);
		has_paths = true;
		completion->activities[holder] =
			activity_make(profile, &paths, holder, completion->reasons[holder]);
	}
	if (has_paths)
		call_paths_deinit(&paths);
}

static void sample_complete(struct profile *profile, const struct profile_sample *sample,
			    struct sample_change *change, void *context)
{
	struct completion *completion = context;
	enum wait_reason reason = completion->reasons[completion->next++];
	size_t kept = 0;

	(void)sample;
	vector_foreach(label, &change->labels) {
		if (label->key == completion->wait_key && reason != WAIT_REASONS)
			label->text = profile_add_string(profile, wait_name(reason));
		if (label->key == completion->holder_key && label->number) {
			if (reason != WAIT_LOCK)
				continue;
			label->text = completion->activities[label->number - 1];
			label->number = 0;
		}
		change->labels.items[kept++] = *label;
	}
	change->labels.count = kept;
}

void wait_labels_complete(struct profile *profile)
{
	uint32_t count = profile_sample_count(profile);
	_cleanup_(futex_frames_deinit) struct futex_frames frames = { .profile = profile };
	_cleanup_(freep) enum wait_reason *reasons = xcalloc(count, sizeof(*reasons));
	_cleanup_(freep) uint32_t *activities = xcalloc(count, sizeof(*activities));
	struct completion completion = { .reasons = reasons,
					 .activities = activities,
					 .wait_key = profile_add_string(profile, WAIT_KEY),
					 .holder_key = profile_add_string(profile, HOLDER_KEY) };

	for (uint32_t i = 0; i < count; i++) {
		struct profile_sample sample = profile_sample(profile, i);

		reasons[i] = wait_reason_of(profile, &sample);
		if (reasons[i] == WAIT_FUTEX)
			reasons[i] = futex_reason(&frames, &sample);
		else if (reasons[i] == WAIT_POLL)
			reasons[i] = poll_reason(&frames, &sample);
	}
	activities_make(profile, &completion);
	profile_rewrite(profile, sample_complete, &completion);
}

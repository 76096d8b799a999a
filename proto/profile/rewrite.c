#include "proto/profile/rewrite.h"

void profile_rewrite(struct profile *profile, sample_changer *changer, void *context)
{
	_cleanup_(vector_freep) struct u32_vector numbers = {};
	/* A shallow copy: only its samples, labels and values are read. */
	struct profile old = *profile;
	struct sample_change change = {};

	profile->samples = (struct interner){};
	profile->label_sets = (struct interner){};
	profile->values = (typeof(profile->values)){};
	for (uint32_t i = 0; i < profile_sample_count(&old); i++) {
		struct profile_sample sample = profile_sample(&old, i);
		uint32_t labels;

		change.is_dropped = false;
		change.stack.count = change.labels.count = 0;
		for (size_t j = 0; j < sample.depth; j++)
			vector_push(&change.stack, sample.locations[j]);
		for (size_t j = 0; j < sample.label_count; j++)
			vector_push(&change.labels, sample.labels[j]);
		changer(profile, &sample, &change, context);
		if (change.is_dropped) {
			vector_push(&numbers, PROFILE_NONE);
			continue;
		}
		labels = profile_add_labels(profile, change.labels.items, change.labels.count);
		vector_push(&numbers, profile_add_sample(profile, labels, change.stack.items,
							 change.stack.count, sample.values));
	}
	profile->moments.count = 0;
	for (size_t i = 0; numbers.count && i < old.moments.count; i++) {
		struct profile_moment moment = old.moments.items[i];

		moment.sample = numbers.items[moment.sample];
		if (moment.sample != PROFILE_NONE)
			profile->moments.items[profile->moments.count++] = moment;
	}
	vector_free(&change.stack);
	vector_free(&change.labels);
	interner_deinit(&old.samples);
	interner_deinit(&old.label_sets);
	vector_free(&old.values);
}

#include "proto/profile/rewrite.h"

void profile_rewrite(struct profile *profile, sample_changer *changer, const void *context)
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

		change.dropped_leaves = change.labels.count = 0;
		for (size_t j = 0; j < sample.label_count; j++)
			vector_push(&change.labels, sample.labels[j]);
		changer(profile, &sample, &change, context);
		labels = profile_add_labels(profile, change.labels.items, change.labels.count);
		vector_push(&numbers, profile_add_sample(profile, labels,
							 sample.locations + change.dropped_leaves,
							 sample.depth - change.dropped_leaves,
							 sample.values));
	}
	for (size_t i = 0; numbers.count && i < profile->moments.count; i++)
		profile->moments.items[i].sample = numbers.items[profile->moments.items[i].sample];
	vector_free(&change.labels);
	interner_deinit(&old.samples);
	interner_deinit(&old.label_sets);
	vector_free(&old.values);
}

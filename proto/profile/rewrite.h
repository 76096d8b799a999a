/* Changes the stacks and labels of a profile's samples. */
#pragma once

#include "proto/profile/profile.h"

/* How to change one sample. The vectors start as copies of the sample's own. */
struct sample_change {
	bool is_dropped;
	struct u32_vector stack; /* locations, from the leaf */
	VECTOR(struct profile_label) labels;
};

/* A changer may add to the profile all but samples and labels. */
typedef void sample_changer(struct profile *profile, const struct profile_sample *sample,
			    struct sample_change *change, void *context);

/* Samples that become equal are added up, and timestamps follow their samples. */
void profile_rewrite(struct profile *profile, sample_changer *changer, void *context);

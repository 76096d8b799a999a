/* Changes the stacks and labels of a profile's samples. */
#pragma once

#include "proto/profile/profile.h"

/* What a sample is to be. It comes with the sample's own labels. */
struct sample_change {
	size_t dropped_leaves;
	VECTOR(struct profile_label) labels;
};

/* It may add strings to the profile, and nothing else. */
typedef void sample_changer(struct profile *profile, const struct profile_sample *sample,
			    struct sample_change *change, const void *context);

/* Samples that become equal are added up, and moments follow their samples. */
void profile_rewrite(struct profile *profile, sample_changer *changer, const void *context);

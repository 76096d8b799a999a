/* Changes the stacks and labels of a profile's samples. */
#pragma once

#include "proto/profile/profile.h"

/* How to change one sample. @labels starts as a copy of the sample's own. */
struct sample_change {
	size_t dropped_leaves;
	VECTOR(struct profile_label) labels;
};

/* A changer may add strings to the profile, and nothing else. */
typedef void sample_changer(struct profile *profile, const struct profile_sample *sample,
			    struct sample_change *change, const void *context);

/* Samples that become equal are added up, and timestamps follow their samples. */
void profile_rewrite(struct profile *profile, sample_changer *changer, const void *context);

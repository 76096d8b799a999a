/* Encodes a profile as requests to Pyroscope's Push route. */
#pragma once

#include "proto/series.h"

#define PYROSCOPE_ROUTE "/push.v1.PusherService/Push"
#define PYROSCOPE_CONTENT_TYPE "application/proto"

struct body_vector {
	VECTOR_FIELDS(struct buffer);
};

/* Appends as many bodies as the backend's limits call for; none for an empty profile. */
void pyroscope_encode(const struct profile *profile, const struct series_plan *plan,
		      struct body_vector *bodies);

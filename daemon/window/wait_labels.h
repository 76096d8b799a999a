/* Completes the labels of waits, for which a window's frames must have their names. */
#pragma once

#include "proto/profile/profile.h"

/*
 * Until then a wait on a futex has the name of WAIT_FUTEX, and its HOLDER_KEY is the number of the
 * holder's sample, plus 1.
 */
void wait_labels_complete(struct profile *profile);

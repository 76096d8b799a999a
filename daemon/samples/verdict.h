/* Judges a sample by the selection, where the kernel side could not. */
#pragma once

#include "daemon/samples/pending.h"

/* Goes by what is known now. If that is final, the kernel side drops such samples from then on. */
enum sample_verdict verdict_give(const struct finisher *finisher,
				 const struct pending_sample *pending);

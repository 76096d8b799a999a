/* An OOM kill comes as a sample without a stack, so that it gets a sample's verdict and labels. */
#pragma once

#include "daemon/samples/pending.h"

/* Records the kill in the windows. The first kind of profile that sees it logs and counts it. */
void victim_record(const struct finisher *finisher, const struct pending_sample *pending);

/* Adds a sample that has been through its stages to its windows. */
#pragma once

#include "daemon/samples/pending.h"

/* A sample that is withheld adds only its weight, and one that is unwanted nothing. */
void aggregate(const struct finisher *finisher, struct pending_sample *pending);

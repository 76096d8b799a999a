/* Has the methods in a sample named by the files of their .NET assemblies. */
#pragma once

#include "daemon/samples/pending.h"

/* Returns false to wait. */
bool assemblies_prepare(const struct finisher *finisher, struct pending_sample *pending);

/* Reads the outlines of the scripts whose sources the kernel side could not send. */
#pragma once

#include "daemon/samples/pending.h"

/* Returns false while a script of the sample's thread is being read. */
bool scripts_prepare(const struct finisher *finisher, struct pending_sample *pending);

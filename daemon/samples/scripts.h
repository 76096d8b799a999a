/* Reads the outlines of the scripts whose sources the kernel side could not send. */
#pragma once

#include "daemon/samples/pending.h"

/* Returns false while a script of the sample's thread is being read. */
bool scripts_prepare(const struct finisher *finisher, struct pending_sample *pending);

/* Lets the sample's functions have their names now, without lines. */
void scripts_give_up(const struct finisher *finisher, const struct pending_sample *pending);

/* The step of a walk in which a sleeper's memory is read from outside, by the peeker. */
#pragma once

#include "daemon/kinds/walk.h"

/*
 * Gets its stack, and its interpreter's frames and labels as far as its files are known. Call it
 * before the walk and after, which may have met new ones. Returns false to wait.
 */
bool peek_advance(struct walker *walker, struct walk *walk);

/* Whether all that was asked for has been read, so that another read would find no more. */
bool peek_is_complete(const struct walk *walk);

/* For a walk that ends, however far it has come. */
void peek_release(struct walker *walker, struct walk *walk);

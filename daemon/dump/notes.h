/* Asks the peeker for the names and locks of a process's threads, and checks its answers. */
#pragma once

#include "daemon/dump/dump.h"
#include "daemon/inspect/opener.h"

/*
 * Sets the name and the lock of each selected thread. The memory of a process is read while it
 * runs, so list the threads just before, and again afterwards to see which have moved on.
 */
void dump_read_notes(struct dump *dump, struct opener *opener);

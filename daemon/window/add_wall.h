/* Adds a sample of wall time to a window: a run, or a wait in its parts. */
#pragma once

#include "daemon/window/entry.h"

void window_add_wall(struct window *window, struct entry entry);

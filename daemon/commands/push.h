/* lsprofd push */
#pragma once

#include "daemon/config/options.h"

/* Returns an exit status, or the negated signal that stopped it. */
int push_run(const struct options *options);

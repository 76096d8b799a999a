/* lsprofd, with no command: its start, its loop and its stop. */
#pragma once

#include "daemon/config/options.h"

/* It empties @options, and parses the arguments again at each reload. Returns an exit status. */
int daemon_run(struct options *options, int count, char **arguments);

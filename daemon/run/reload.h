/* Reads the configuration again, at SIGHUP. */
#pragma once

#include "daemon/run/state.h"

/* Unless all of it can be applied, none is. */
void daemon_reload(struct daemon *daemon);

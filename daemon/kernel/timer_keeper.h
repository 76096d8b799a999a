/*
 * Under Debian's kernel.perf_event_paranoid=3, opening a timer takes CAP_SYS_ADMIN, and timers are
 * opened again when a CPU returns or the settings change. A small process keeps that capability and
 * does nothing else, so that a daemon that is not root can give it up.
 */
#pragma once

#include "daemon/kernel/perf_event.h"

/*
 * Gives up CAP_SYS_ADMIN if the other capabilities will do. Call it before there are threads.
 * Returns a socket to the keeper, which ends when that is closed; or -1 if none is needed.
 */
int timer_keeper_start(void);

/* Does as perf_event_open(), through the keeper unless @socket is -1. */
int timer_keeper_open(int socket, const struct perf_request *request);

/*
 * Feeds the service manager's watchdog while sampling is not broken. It has a thread of its own,
 * since one turn of a starved loop may outlast the manager's patience.
 */
#pragma once

#include "daemon/health/monitor.h"
#include "daemon/run/notify.h"

struct watchdog;

/* *@ret stays NULL if the manager has no watchdog. The other two must outlive it. */
int watchdog_create(const struct notifier *notifier, struct monitor *monitor,
		    struct watchdog **ret);
void watchdog_destroy(struct watchdog *watchdog);

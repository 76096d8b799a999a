/* Tells a service manager how the daemon is, by systemd's protocol. It never blocks. */
#pragma once

#include "base/macros.h"
#include "daemon/http/address.h"

#include <stdint.h>

struct notifier {
	int socket; /* -1 without a manager */
	struct address address;
	uint64_t feed_interval; /* of its watchdog, or 0 */
};

void notifier_init(struct notifier *notifier);
void notifier_deinit(struct notifier *notifier);

/* Sends lines of NAME=VALUE. Any thread may. */
_printf_(2) void notifier_send(const struct notifier *notifier, const char *format, ...);

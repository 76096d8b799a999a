/* What follows when a file cannot be read: backoff, a counter, and a line in the log. */
#pragma once

#include "daemon/common/counters.h"
#include "daemon/host/files/file.h"

/* A file system that has not been answering. */
struct slow_device {
	uint64_t device;
	uint32_t timeouts;
	uint64_t avoid_until;
};

/* All but the first start zeroed. */
struct failures {
	struct counters *counters;
	VECTOR(struct slow_device) slow_devices;
	uint64_t minute;
	uint32_t lines_logged; /* in that minute */
};

void failures_deinit(struct failures *failures);

/* Takes the result of any open or read on @device. */
void failures_note_device(struct failures *failures, uint64_t device, int err);
bool failures_device_is_slow(const struct failures *failures, uint64_t device);

/* Counts a reader's death or timeout, and sets @backoff by the kind of @err, which may pass. */
void failures_back_off(struct failures *failures, struct backoff *backoff, int err);

/* Counts a failure, and logs the first of each file. */
void failures_report(struct failures *failures, struct file *file, int err);

/* Whether one more line about a file may be logged. Ten may be in a minute. */
bool failures_may_log(struct failures *failures);

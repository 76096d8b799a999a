#include "daemon/host/files/failures.h"

#include <errno.h>

#include "base/clock.h"
#include "daemon/common/log.h"
#include "symbolize/sandbox/reader.h"

#define MAX_SLOW_DEVICES 64
#define SLOW_DEVICE_PAUSE (15 * SECOND)
#define MAX_SLOW_DEVICE_DOUBLINGS 2

#define FIRST_READER_PAUSE (250 * MILLISECOND)
#define LONGEST_READER_PAUSE (10 * MINUTE)
#define LONGEST_COSTLY_PAUSE (24 * HOUR)
#define LONGEST_CROWDED_PAUSE (15 * SECOND)

#define LINES_PER_MINUTE 10

void failures_deinit(struct failures *failures)
{
	vector_free(&failures->slow_devices);
}

static struct slow_device *slow_device_find(const struct failures *failures, uint64_t device)
{
	vector_foreach(slow, &failures->slow_devices)
		if (slow->device == device)
			return slow;
	return NULL;
}

/* One timeout may be a disk that was spinning up, so a device is avoided only after two. */
void failures_note_device(struct failures *failures, uint64_t device, int err)
{
	struct slow_device *slow = slow_device_find(failures, device);

	if (err != -ETIMEDOUT) {
		if (slow && !err && clock_now() > slow->avoid_until + SLOW_DEVICE_PAUSE)
			*slow = failures->slow_devices.items[--failures->slow_devices.count];
		return;
	}
	if (slow) {
		slow->timeouts++;
		slow->avoid_until =
			clock_now() +
			(SLOW_DEVICE_PAUSE << MIN(slow->timeouts - 2, MAX_SLOW_DEVICE_DOUBLINGS));
		return;
	}
	if (failures->slow_devices.count == MAX_SLOW_DEVICES)
		failures->slow_devices.count--;
	vector_push(&failures->slow_devices, (struct slow_device){ device, 1, clock_now() });
}

bool failures_device_is_slow(const struct failures *failures, uint64_t device)
{
	const struct slow_device *slow = slow_device_find(failures, device);

	return slow && clock_now() < slow->avoid_until;
}

bool failures_may_log(struct failures *failures)
{
	uint64_t minute = clock_now() / MINUTE;

	if (minute != failures->minute)
		failures->lines_logged = 0;
	failures->minute = minute;
	if (failures->lines_logged == LINES_PER_MINUTE)
		return false;
	failures->lines_logged++;
	return true;
}

void failures_back_off(struct failures *failures, struct backoff *backoff, int err)
{
	failures->counters->reader_deaths += err == -EPIPE;
	failures->counters->reader_timeouts += err == -ETIME || err == -ETIMEDOUT;
	if (err == -ETIME)
		backoff_fail(backoff, clock_now(), LONGEST_READER_PAUSE, LONGEST_COSTLY_PAUSE);
	else
		backoff_fail(backoff, clock_now(), FIRST_READER_PAUSE,
			     err == -EPIPE ? LONGEST_READER_PAUSE : LONGEST_CROWDED_PAUSE);
}

void failures_report(struct failures *failures, struct file *file, int err)
{
	if (err == -ECANCELED)
		return;
	failures->counters->file_failures++;
	if (file->reported || !failures_may_log(failures))
		return;
	file->reported = true;
	log_line("cannot read %s: %s%s", file->path, reader_explain(err),
		 reader_error_is_transient(err) ? "; it will be tried again" : "");
}

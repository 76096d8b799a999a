#include "daemon/health/liveness.h"

#include <pthread.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

/* Going to sleep for good takes less CPU time than this. */
#define LEAST_PROGRESS MILLISECOND

void loop_watch_note_turn(struct loop_watch *watch, uint64_t now)
{
	if (!watch->tid) {
		watch->tid = gettid();
		pthread_getcpuclockid(pthread_self(), &watch->clock);
	}
	watch->turned = watch->progressed =
		(struct thread_sample){ .time = now, .cpu = clock_read(watch->clock) };
}

static bool thread_is_runnable(pid_t tid)
{
	_cleanup_(freep) char *path = xasprintf("/proc/self/task/%d/status", tid);
	_cleanup_(vector_freep) struct buffer text = {};

	io_read_file(path, 64 * KIB, &text);
	return strstr(buffer_string(&text), "\nState:\tR");
}

struct thread_sample loop_watch_sample(const struct loop_watch *watch, uint64_t now)
{
	return (struct thread_sample){ .time = now,
				       .cpu = clock_read(watch->clock),
				       .is_runnable = now > watch->turned.time + LONGEST_SILENCE &&
						      thread_is_runnable(watch->tid) };
}

enum loop_state loop_watch_judge(struct loop_watch *watch, struct thread_sample sample)
{
	if (sample.is_runnable || sample.cpu >= watch->progressed.cpu + LEAST_PROGRESS)
		watch->progressed = sample;
	if (sample.time <= watch->turned.time + LONGEST_SILENCE)
		return LOOP_TURNING;
	if (sample.time > watch->progressed.time + LONGEST_SILENCE ||
	    sample.cpu > watch->turned.cpu + LONGEST_SILENCE)
		return LOOP_STUCK;
	return LOOP_STARVED;
}

#include "daemon/run/stop_deadline.h"

#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/clock.h"
#include "daemon/common/log.h"

/* A daemon that has CPU time exits within five seconds. */
#define USUAL_LIMIT (4700 * MILLISECOND)

/*
 * A starved daemon may take as long as the unit's TimeoutStopSec allows, to save its last window.
 */
#define STARVED_LIMIT (14 * SECOND)

/* The least time that is left for the exit, after the windows are written. */
#define LEAST_REST (200 * MILLISECOND)

static void saved_exit(int number)
{
	(void)number;
	_exit(0);
}

/* The log's functions allocate, which a signal handler must not. */
static void unsaved_exit(int number)
{
	static const char text[] =
		"lsprofd: the stop timed out, and the last window may be lost; look at the disk, and give lsprofd more CPU\n";
	ssize_t written = write(STDERR_FILENO, text, sizeof(text) - 1);

	(void)number;
	(void)written;
	_exit(EXIT_FAILED);
}

/* Naming has deadlines of its own. So if it took long, CPU is short, and writing will be slow too.
 */
static uint64_t stage_limit(enum stop_stage stage, uint64_t elapsed)
{
	if (stage == STAGE_NAMING)
		return STARVED_LIMIT;
	return MIN(MAX(USUAL_LIMIT, stage == STAGE_WRITING ? 2 * elapsed : elapsed + LEAST_REST),
		   STARVED_LIMIT);
}

void stop_deadline_set(enum stop_stage stage, uint64_t began)
{
	uint64_t elapsed = clock_now() - began, limit = stage_limit(stage, elapsed);
	uint64_t left = MAX(limit - MIN(limit, elapsed), MILLISECOND);

	signal(SIGALRM, stage == STAGE_SAVED ? saved_exit : unsaved_exit);
	setitimer(ITIMER_REAL,
		  &(struct itimerval){ .it_value = { (time_t)(left / SECOND),
						     (suseconds_t)(left % SECOND / 1000) } },
		  NULL);
}

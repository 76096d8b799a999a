#include "daemon/host/files/remap_check.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"

/* A process can remap its code without end. A twentieth of the time may go into it, 5 s at once. */
#define TIME_SHARE 20
#define MAX_DEBT (5 * SECOND * TIME_SHARE)

#define MAX_WAITING 64

static void check_run(struct job *base)
{
	struct remap_check *check = (struct remap_check *)base;
	struct remap_checker *checker = check->checker;
	uint64_t started = clock_now();

	/* Those before it in the queue may have used up the time. */
	check->result =
		checker->paid_until >= started + MAX_DEBT ?
			-EAGAIN :
			opener_open_original(&checker->inspector->peek.opener, &check->request,
					     &check->opened, &check->original);
	check->ended = clock_now();
	checker->paid_until =
		MAX(checker->paid_until, started) + (check->ended - started) * TIME_SHARE;
}

static void check_finish(struct job *base)
{
	struct remap_check *check = (struct remap_check *)base;
	struct remap_checker *checker = check->checker;

	checker->waiting--;
	timeline_add(checker->timeline, EVENT_REMAP_CHECK, check->ended, NULL, 0)->remap_check =
		check;
}

bool remap_check_is_affordable(const struct remap_checker *checker, uint64_t now)
{
	return checker->paid_until < now + MAX_DEBT && checker->waiting < MAX_WAITING;
}

void remap_check_start(struct remap_checker *checker, struct mapping *mapping, uint32_t pid,
		       const struct open_request *request)
{
	struct remap_check *check = NEW(struct remap_check);

	*check = (struct remap_check){ .job = { .run = check_run, .finish = check_finish },
				       .checker = checker,
				       .mapping = mapping,
				       .pid = pid,
				       .request = *request };
	checker->waiting++;
	worker_submit(checker->inspector->peek.worker, &check->job);
}

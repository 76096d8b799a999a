#include "daemon/host/files/remap_check.h"

#include "base/alloc.h"
#include "base/clock.h"

/* A process can remap its code without end. A twentieth of the time may go into it, 5 s at once. */
#define TIME_SHARE 20
#define MAX_DEBT (5 * SECOND * TIME_SHARE)

/* The checks of a crowd of processes must not all begin before the first has been paid for. */
#define MAX_WAITING 64

static void check_run(struct job *base)
{
	struct remap_check *check = (struct remap_check *)base;

	check->started = clock_now();
	check->result = opener_open_original(&check->checker->inspector->peek.opener,
					     &check->request, &check->opened, &check->original);
	check->ended = clock_now();
}

static void check_finish(struct job *base)
{
	struct remap_check *check = (struct remap_check *)base;
	struct remap_checker *checker = check->checker;

	checker->waiting--;
	checker->paid_until = MAX(checker->paid_until, check->ended) +
			      (check->ended - check->started) * TIME_SHARE;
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

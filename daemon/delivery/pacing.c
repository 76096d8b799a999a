#include "daemon/delivery/pacing.h"

#include "base/clock.h"
#include "base/hash.h"
#include "proto/push/series.h"

#define FIRST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSE (30 * SECOND)
#define LONGEST_OWN_PAUSE (5 * MINUTE)

/* The rest of the places are for fresh windows. */
#define MAX_WINDOWS 4
#define MAX_OLD_WINDOWS 2
#define CATCH_UP_PACE (250 * MILLISECOND)

/* Within Pyroscope's default rate and burst. A weight is well above the size that it counts. */
#define WEIGHT_PER_SECOND (4 * MIB)
#define MAX_WEIGHT_OUT (2 * PART_MAX_SIZE + 256 * KIB)
#define SMALLEST_WEIGHT (8 * KIB)

/* Each 429 halves that rate, down to a sixteenth. It doubles again after each such time without. */
#define MAX_SLOWDOWN 4
#define SLOWDOWN_DECAY (5 * SECOND)

/* A quick backend needs few connections. A slow one gets another request this often. */
#define FEW_REQUESTS 2
#define RAMP_PAUSE (10 * MILLISECOND)

/* A stop does not wait for a request that has been out this long, or four times the usual. */
#define STALL_AT_STOP (3 * SECOND)

/* The oldest is the nearest to expiring. While nothing gets through, each has its turn. */
static bool goes_before(const struct pacing *pacing, const struct pending_window *later,
			const struct pending_window *earlier)
{
	return pacing->stop_at || later->is_fresh ||
	       (pacing->failures && later->tried_at < earlier->tried_at);
}

struct pending_window *pacing_choose(struct pacing *pacing, const struct backlog *backlog,
				     const struct traffic *traffic, uint64_t now,
				     uint64_t *again_at)
{
	uint64_t paused_until = MAX(pacing->paused_until, pacing->told_to_wait_until);
	struct pending_window *best = NULL;

	*again_at = NEVER;
	if (traffic->windows >= (pacing->failures ? 1U : MAX_WINDOWS + !!pacing->stop_at))
		return NULL;
	vector_foreach(window, &backlog->windows) {
		bool is_paced = !window->is_fresh && !pacing->stop_at;
		uint64_t due = MAX(paused_until, window->not_before);

		if (window->is_active || (is_paced && traffic->old_windows >= MAX_OLD_WINDOWS))
			continue;
		due = MAX(due, is_paced ? pacing->catch_up_at : 0);
		if (due > now)
			*again_at = MIN(*again_at, due);
		else if (!best || goes_before(pacing, window, best))
			best = window;
	}
	if (best) {
		best->tried_at = now;
		pacing->catch_up_at = best->is_fresh ? pacing->catch_up_at : now + CATCH_UP_PACE;
	}
	return best;
}

uint64_t pacing_start_time(const struct pacing *pacing, const struct traffic *traffic,
			   size_t weight, uint64_t now)
{
	uint64_t time = MAX(pacing->paid_until, pacing->told_to_wait_until);

	/* A request that the stop cuts off may be stored, and would be sent again. */
	if (pacing->stop_at && MAX(time, now) + pacing->reply_time / 2 * 3 >= pacing->stop_at)
		return NEVER;
	if (traffic->requests && (pacing->failures || traffic->requests >= MAX_REQUESTS_IN_FLIGHT ||
				  traffic->weight + weight > MAX_WEIGHT_OUT))
		return NEVER;
	return traffic->requests < FEW_REQUESTS ? time : MAX(time, pacing->last_start + RAMP_PAUSE);
}

static unsigned int slowdown_at(const struct pacing *pacing, uint64_t now)
{
	return pacing->slowdown -
	       MIN(pacing->slowdown, (now - pacing->throttled_at) / SLOWDOWN_DECAY);
}

void pacing_note_start(struct pacing *pacing, size_t weight, uint64_t now)
{
	uint64_t credit = MIN(now, MAX_WEIGHT_OUT * SECOND / WEIGHT_PER_SECOND);

	pacing->last_start = now;
	pacing->paid_until = MAX(pacing->paid_until, now - credit) +
			     MAX(weight, SMALLEST_WEIGHT) * SECOND /
				     (WEIGHT_PER_SECOND >> slowdown_at(pacing, now));
}

void pacing_note_success(struct pacing *pacing, struct pending_window *window, uint64_t started,
			 uint64_t now)
{
	pacing->accepted++;
	pacing->reply_time = MAX(now - started, pacing->reply_time / 8 * 7);
	window->not_before = 0;
	/* One that was out beside the failure says nothing of the time since. */
	if (started < pacing->failed_at)
		return;
	pacing->failures = 0;
	pacing->paused_until = 0;
}

uint64_t pacing_stall_cutoff(const struct pacing *pacing, uint64_t now)
{
	return now - MIN(now, MAX(STALL_AT_STOP, 4 * pacing->reply_time));
}

/* Hosts that lost their backend together must not all come back at the same moment. */
static uint64_t pause_after(const struct pacing *pacing, unsigned int failures, uint64_t longest)
{
	uint64_t pause = MIN(FIRST_PAUSE << MIN(failures - 1, 16), longest);

	return pacing->stop_at ? FIRST_PAUSE / 2 : pause / 2 + hash_jitter(pause / 2);
}

/* A window that is at fault itself waits alone, and holds up nothing. */
static void backoff_extend(struct pacing *pacing, struct pending_window *window, bool is_own_fault,
			   uint64_t now)
{
	window->is_fresh = false;
	window->has_failed = true;
	window->accepted_before = pacing->accepted;
	if (is_own_fault && !pacing->stop_at) {
		window->not_before =
			now + pause_after(pacing, ++window->strikes, LONGEST_OWN_PAUSE);
	} else if (window->tried_at >= pacing->failed_at) {
		/* Windows that were out together count as one failure. */
		pacing->failed_at = now;
		pacing->paused_until = now + pause_after(pacing, ++pacing->failures, LONGEST_PAUSE);
	}
}

void pacing_note_failure(struct pacing *pacing, struct pending_window *window,
			 const struct response *response, uint64_t now)
{
	bool fails_alone = window->strikes ||
			   (window->has_failed && window->accepted_before < pacing->accepted);

	if (response->retry_after)
		pacing->told_to_wait_until =
			now + response->retry_after + hash_jitter(response->retry_after / 4);
	if (response->outcome == OUTCOME_THROTTLED) {
		pacing->slowdown = MIN(slowdown_at(pacing, now) + 1, MAX_SLOWDOWN);
		pacing->throttled_at = now;
	}
	backoff_extend(pacing, window, response->outcome == OUTCOME_TRY_AGAIN && fails_alone, now);
}

void pacing_note_refusal(struct pacing *pacing, struct pending_window *window, uint64_t now)
{
	backoff_extend(pacing, window, true, now);
}

void pacing_reset_backoff(struct pacing *pacing, struct backlog *backlog)
{
	pacing->failures = 0;
	pacing->paused_until = 0;
	pacing->slowdown = 0;
	vector_foreach(window, &backlog->windows) {
		window->strikes = 0;
		window->not_before = 0;
	}
}

#include "daemon/delivery/pacing.h"

#include "base/clock.h"
#include "base/hash.h"
#include "proto/push/series.h"

#define FIRST_BACKOFF (500 * MILLISECOND)
#define MAX_BACKOFF (30 * SECOND)
#define MAX_WINDOW_BACKOFF (5 * MINUTE)

/* Windows in flight. Old ones get only some of the slots, so that fresh ones never wait. */
#define MAX_WINDOWS 4
#define MAX_OLD_WINDOWS 2
#define CATCH_UP_INTERVAL (250 * MILLISECOND)

/* Within Pyroscope's default rate and burst. A request's weight is well above its size. */
#define WEIGHT_PER_SECOND (4 * MIB)
#define MAX_WEIGHT_IN_FLIGHT (2 * PART_MAX_SIZE + 256 * KIB)
#define SMALLEST_WEIGHT (8 * KIB)

/* Each 429 halves that rate, down to a sixteenth. The rate doubles after each quiet period. */
#define MAX_SLOWDOWN 4
#define SLOWDOWN_DECAY (5 * SECOND)

/* A quick backend needs few connections. A slow one gets another request this often. */
#define FEW_REQUESTS 2
#define RAMP_INTERVAL (10 * MILLISECOND)

/* A stop does not wait for a request that is older than this and than four latencies. */
#define STALL_AT_STOP (3 * SECOND)

/* The oldest window goes first, being nearest to expiry. In an outage the windows take turns. */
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
	uint64_t backoff_until = MAX(pacing->backoff_until, pacing->retry_after_until);
	struct pending_window *best = NULL;

	*again_at = NEVER;
	if (traffic->windows >= (pacing->failures ? 1U : MAX_WINDOWS + !!pacing->stop_at))
		return NULL;
	vector_foreach(window, &backlog->windows) {
		bool is_paced = !window->is_fresh && !pacing->stop_at;
		uint64_t due = MAX(backoff_until, window->not_before);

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
		pacing->catch_up_at =
			best->is_fresh ? pacing->catch_up_at : now + CATCH_UP_INTERVAL;
	}
	return best;
}

uint64_t pacing_start_time(const struct pacing *pacing, const struct traffic *traffic,
			   size_t weight, uint64_t now)
{
	uint64_t time = MAX(pacing->rate_limited_until, pacing->retry_after_until);

	/* A request that the stop cuts off may be stored, and would be sent again. */
	if (pacing->stop_at && MAX(time, now) + pacing->latency / 2 * 3 >= pacing->stop_at)
		return NEVER;
	if (traffic->requests && (pacing->failures || traffic->requests >= MAX_REQUESTS_IN_FLIGHT ||
				  traffic->weight + weight > MAX_WEIGHT_IN_FLIGHT))
		return NEVER;
	return traffic->requests < FEW_REQUESTS ? time :
						  MAX(time, pacing->last_start + RAMP_INTERVAL);
}

static unsigned int slowdown_at(const struct pacing *pacing, uint64_t now)
{
	return pacing->slowdown -
	       MIN(pacing->slowdown, (now - pacing->throttled_at) / SLOWDOWN_DECAY);
}

void pacing_note_start(struct pacing *pacing, size_t weight, uint64_t now)
{
	uint64_t credit = MIN(now, MAX_WEIGHT_IN_FLIGHT * SECOND / WEIGHT_PER_SECOND);

	pacing->last_start = now;
	pacing->rate_limited_until = MAX(pacing->rate_limited_until, now - credit) +
				     MAX(weight, SMALLEST_WEIGHT) * SECOND /
					     (WEIGHT_PER_SECOND >> slowdown_at(pacing, now));
}

void pacing_note_success(struct pacing *pacing, struct pending_window *window, uint64_t started,
			 uint64_t now)
{
	pacing->accepted++;
	pacing->latency = MAX(now - started, pacing->latency / 8 * 7);
	window->not_before = 0;
	/* A request that started before the last failure does not show that the outage is over. */
	if (started < pacing->failed_at)
		return;
	pacing->failures = 0;
	pacing->backoff_until = 0;
}

uint64_t pacing_stall_cutoff(const struct pacing *pacing, uint64_t now)
{
	return now - MIN(now, MAX(STALL_AT_STOP, 4 * pacing->latency));
}

/* Hosts that lost their backend together must not all come back at the same moment. */
static uint64_t backoff_after(const struct pacing *pacing, unsigned int failures, uint64_t longest)
{
	uint64_t pause = MIN(FIRST_BACKOFF << MIN(failures - 1, 16), longest);

	return pacing->stop_at ? FIRST_BACKOFF / 2 : pause / 2 + hash_jitter(pause / 2);
}

/* A window that is at fault itself waits alone, and holds up nothing. */
static void backoff_extend(struct pacing *pacing, struct pending_window *window,
			   bool is_windows_fault, uint64_t now)
{
	window->is_fresh = false;
	window->has_failed = true;
	window->accepted_before = pacing->accepted;
	if (is_windows_fault && !pacing->stop_at) {
		window->not_before =
			now + backoff_after(pacing, ++window->strikes, MAX_WINDOW_BACKOFF);
	} else if (window->tried_at >= pacing->failed_at) {
		/* Windows that were in flight together count as one failure. */
		pacing->failed_at = now;
		pacing->backoff_until =
			now + backoff_after(pacing, ++pacing->failures, MAX_BACKOFF);
	}
}

void pacing_note_failure(struct pacing *pacing, struct pending_window *window,
			 const struct response *response, uint64_t now)
{
	bool fails_alone = window->strikes ||
			   (window->has_failed && window->accepted_before < pacing->accepted);

	if (response->retry_after)
		pacing->retry_after_until =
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
	pacing->backoff_until = 0;
	pacing->slowdown = 0;
	vector_foreach(window, &backlog->windows) {
		window->strikes = 0;
		window->not_before = 0;
	}
}

#include "daemon/delivery/refusals.h"

#include "base/clock.h"

/* Refusals of a series or a window, with an acceptance before each, until a part is given up. */
#define FINAL_STRIKES 4

/* No part is given up for this long after the backend accepts one that it had refused. */
#define DISTRUST_TIME MINUTE

enum refusal_verdict refusals_judge(const struct refusals *refusals, struct refusal refusal,
				    struct refusal_evidence *evidence, uint64_t now)
{
	struct series_refusals *series = refusal.series;
	struct pending_window *window = refusal.window;
	bool is_first_of_series = !series->has_any;

	if (series->accepted_before < refusal.accepted) {
		series->strikes++;
		evidence->series_is_singled_out = true;
	}
	if (!evidence->has_any && window->has_failed &&
	    window->accepted_before < refusal.accepted) {
		window->refusals++;
		evidence->window_is_singled_out = true;
	}
	evidence->has_any = series->has_any = true;
	series->accepted_before = refusal.accepted;
	ranges_add(&window->refused, range_of_one(refusal.place));

	/* Each series is tried once, so that bad ones cannot hide the good ones behind them. */
	if (!evidence->series_is_singled_out && !evidence->window_is_singled_out)
		return is_first_of_series ? REFUSAL_UNPROVEN : REFUSAL_OUTAGE;
	return MAX(series->strikes, window->refusals) >= FINAL_STRIKES &&
			       now >= refusals->distrusted_until ?
		       REFUSAL_FINAL :
		       REFUSAL_UNPROVEN;
}

void refusals_note_success(struct refusals *refusals, struct pending_window *window, uint64_t place,
			   uint64_t now)
{
	if (!ranges_overlap(&window->refused, range_of_one(place)))
		return;
	window->refusals = 0;
	refusals->distrusted_until = now + DISTRUST_TIME;
}

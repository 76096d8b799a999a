/*
 * Tells a part that the backend will never take from a gateway that refuses everything. The answer
 * cannot tell them apart; only other requests that get through meanwhile can. No I/O is done here.
 */
#pragma once

#include "daemon/delivery/backlog.h"
#include "daemon/delivery/series_notes.h"

enum refusal_verdict {
	REFUSAL_UNPROVEN, /* the part is kept, and the try goes on with the others */
	REFUSAL_OUTAGE,	  /* the part is kept, and the try ends */
	REFUSAL_FINAL,	  /* the part is given up */
};

/* What one try at a window has shown. It starts zeroed. */
struct refusal_evidence {
	bool has_any;
	bool series_is_singled_out; /* others got through since that series was last refused */
	bool window_is_singled_out; /* likewise, since this window last failed */
};

struct refusal {
	struct pending_window *window;
	struct series_refusals *series;
	uint64_t place;	   /* of the part's first sample */
	uint64_t accepted; /* requests, since the start */
};

struct refusals {
	uint64_t distrusted_until;
};

enum refusal_verdict refusals_judge(const struct refusals *refusals, struct refusal refusal,
				    struct refusal_evidence *evidence, uint64_t now);

/* For each part that is accepted, with its first @place. */
void refusals_note_success(struct refusals *refusals, struct pending_window *window, uint64_t place,
			   uint64_t now);

/* What an answer means for the request that got it. */
#pragma once

#define OUTCOMES(X)                                                                       \
	X(ACCEPTED, "accepted")                                                           \
	X(TRY_AGAIN, "failed")	      /* the network or the server has a passing fault */ \
	X(THROTTLED, "throttled")     /* the server limits the rate */                    \
	X(MISDIRECTED, "misdirected") /* the set-up is wrong: credentials, or the path */ \
	X(TOO_LARGE, "too_large")     /* smaller requests may be accepted */              \
	X(REFUSED, "refused")	      /* either these samples or all requests are refused */

#define OUTCOME_ENUMERATOR(name, text) OUTCOME_##name,

enum outcome {
	OUTCOMES(OUTCOME_ENUMERATOR) OUTCOME_COUNT
};

/* @answer is the body. A 2xx is accepted here; the protocol then says whether it is a receipt. */
enum outcome outcome_of_answer(long status, const char *answer);

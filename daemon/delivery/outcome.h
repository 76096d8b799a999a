/* What an answer means for the request that got it. */
#pragma once

#include "proto/push/grpc.h"

#define OUTCOMES(X)                                                                            \
	X(ACCEPTED, "accepted")                                                                \
	X(PARTIAL, "partial")	      /* some of it is rejected, and none may be sent again */ \
	X(TRY_AGAIN, "failed")	      /* the network or the server has a passing fault */      \
	X(THROTTLED, "throttled")     /* the server limits the rate */                         \
	X(MISDIRECTED, "misdirected") /* the set-up is wrong: credentials, or the path */      \
	X(TOO_LARGE, "too_large")     /* smaller requests may be accepted */                   \
	X(REFUSED, "refused")	      /* either these samples or all requests are refused */

#define OUTCOME_ENUMERATOR(name, text) OUTCOME_##name,

enum outcome {
	OUTCOMES(OUTCOME_ENUMERATOR) OUTCOME_COUNT
};

/* @answer is the body. A 2xx is accepted here; the protocol then says whether it is a receipt. */
enum outcome outcome_of_answer(long status, const char *answer);

/* OTLP retries few statuses. So does gRPC, for an answer that has no status of gRPC's own. */
enum outcome outcome_of_otlp(long status, const char *answer);
enum outcome outcome_of_grpc(enum grpc_code code, const char *message);

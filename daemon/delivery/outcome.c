#include "daemon/delivery/outcome.h"

#include "base/text.h"

static bool mentions(const char *text, const char *const *phrases)
{
	for (; *phrases; phrases++)
		if (strcasestr(text, *phrases))
			return true;
	return false;
}

#define MENTIONS(text, ...) mentions(text, (const char *const[]){ __VA_ARGS__, NULL })

/* Only the words tell a limit on size from any other reason for a 400. */
static bool is_about_size(const char *text)
{
	return MENTIONS(text, "too large", "too big", "too many samples") ||
	       (MENTIONS(text, "exceed") && MENTIONS(text, "size", "samples"));
}

enum outcome outcome_of_answer(long status, const char *text)
{
	if (status / 100 == 2)
		return OUTCOME_ACCEPTED;
	if (status / 100 == 3 || status == 401 || status == 403 || status == 404 || status == 405 ||
	    status == 407)
		return OUTCOME_MISDIRECTED;
	/* So web servers refuse plain HTTP at a TLS port, or a client's certificate. */
	if (status == 400 && MENTIONS(text, "<html", "certificate", "HTTPS server", "HTTPS port"))
		return OUTCOME_MISDIRECTED;
	if (status / 100 != 4 || status == 408)
		return OUTCOME_TRY_AGAIN;
	/* gRPC and Connect call a message that is too long "resource exhausted", which is 429. */
	if (status == 413 || MENTIONS(text, "larger than"))
		return OUTCOME_TOO_LARGE;
	if (status == 429)
		return OUTCOME_THROTTLED;
	if (is_about_size(text))
		return OUTCOME_TOO_LARGE;
	/* Pyroscope's /ingest says 422 for an outage of its storage too. */
	return status == 422 && !MENTIONS(text, "invalid") ? OUTCOME_TRY_AGAIN : OUTCOME_REFUSED;
}

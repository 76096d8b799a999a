#include "daemon/delivery/outcome.h"

#include "base/alloc.h"
#include "base/cleanup.h"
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

/* With such a 400, web servers refuse plain HTTP at a TLS port, or a client's certificate. */
static bool is_about_tls(const char *text)
{
	return MENTIONS(text, "<html", "SSL certificate", "TLS certificate", "client certificate",
			"certificate required", "HTTPS server", "HTTPS port");
}

/* Pyroscope quotes the labels as '{...}', which may hold any phrase. The caller frees the rest. */
static char *labels_cut_out(const char *answer)
{
	const char *start = strstr(answer, "'{"), *end = start;

	for (const char *at = start; at && (at = strstr(at + 1, "}'"));)
		end = at;
	return start ? xasprintf("%.*s%s", (int)(start - answer), answer, end) : xstrdup(answer);
}

enum outcome outcome_of_answer(long status, const char *answer)
{
	_cleanup_(freep) char *text = labels_cut_out(answer);

	if (status / 100 == 2)
		return OUTCOME_ACCEPTED;
	if (status / 100 == 3 || status == 401 || status == 403 || status == 404 || status == 405 ||
	    status == 407)
		return OUTCOME_MISDIRECTED;
	if (status == 400 && is_about_tls(text))
		return OUTCOME_MISDIRECTED;
	if (status / 100 != 4 || status == 408)
		return OUTCOME_TRY_AGAIN;
	/* gRPC and Connect call a message that is too long "resource exhausted", which is 429. */
	if (status == 413 || MENTIONS(text, "larger than"))
		return OUTCOME_TOO_LARGE;
	if (status == 429 || MENTIONS(text, "resource_exhausted: "))
		return OUTCOME_THROTTLED;
	if (is_about_size(text))
		return OUTCOME_TOO_LARGE;
	/* Pyroscope's /ingest says 422 for an outage of its storage too. */
	return status == 422 && !MENTIONS(text, "invalid") ? OUTCOME_TRY_AGAIN : OUTCOME_REFUSED;
}

/* A collector that reads another layout of the signal names the header that says which it is. */
static bool is_about_version(const char *text)
{
	return MENTIONS(text, "development-version", "development version");
}

/* Pyroscope's OTLP gives an inner error as 500 or UNKNOWN, with the real code in its words. */
static enum outcome outcome_of_words(const char *text)
{
	if (MENTIONS(text, "resource_exhausted: "))
		return MENTIONS(text, "larger than") ? OUTCOME_TOO_LARGE : OUTCOME_THROTTLED;
	if (MENTIONS(text, "unavailable: ", "deadline_exceeded: ", "code = Unavailable"))
		return OUTCOME_TRY_AGAIN;
	return is_about_size(text) ? OUTCOME_TOO_LARGE : OUTCOME_REFUSED;
}

enum outcome outcome_of_otlp(long status, const char *answer)
{
	_cleanup_(freep) char *text = labels_cut_out(answer);
	enum outcome outcome = outcome_of_answer(status, answer);

	if (status == 415 || (status == 400 && is_about_version(text)))
		return OUTCOME_MISDIRECTED;
	if (outcome == OUTCOME_TRY_AGAIN && (status < 502 || status > 504))
		return outcome_of_words(text);
	return outcome;
}

enum outcome outcome_of_grpc(enum grpc_code code, const char *message)
{
	_cleanup_(freep) char *text = labels_cut_out(message);

	switch (code) {
	case GRPC_CANCELLED:
	case GRPC_DEADLINE_EXCEEDED:
	case GRPC_ABORTED:
	case GRPC_OUT_OF_RANGE:
	case GRPC_UNAVAILABLE:
	case GRPC_DATA_LOSS:
		return OUTCOME_TRY_AGAIN;
	case GRPC_NOT_FOUND:
	case GRPC_PERMISSION_DENIED:
	case GRPC_UNIMPLEMENTED:
	case GRPC_UNAUTHENTICATED:
		return OUTCOME_MISDIRECTED;
	/* OTLP asks for RetryInfo on a rate limit, but Pyroscope sends none. */
	case GRPC_RESOURCE_EXHAUSTED:
		return MENTIONS(text, "larger than") ? OUTCOME_TOO_LARGE : OUTCOME_THROTTLED;
	default:
		return is_about_version(text) ? OUTCOME_MISDIRECTED : outcome_of_words(text);
	}
}

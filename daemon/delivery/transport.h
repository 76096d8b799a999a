/* What carries the sender's requests: HTTP, or a test's backend. One thread uses a transport. */
#pragma once

#include "daemon/delivery/endpoint.h"
#include "daemon/delivery/outcome.h"

#define MAX_REQUESTS_IN_FLIGHT 32
#define REASON_SIZE 400

/* How a request has ended. */
struct response {
	void *tag;
	enum outcome outcome;
	long code;		  /* the server's status, or a negated code of libcurl's */
	uint64_t retry_after;	  /* or 0 */
	char reason[REASON_SIZE]; /* for a request that was accepted, the server's warning or "" */
};

/* An implementation has this as its first member. */
struct transport {
	/* Takes the body of @message, which is left empty. @tag comes back in the response. */
	void (*post)(struct transport *transport, const struct endpoint *endpoint,
		     const struct credentials *credentials, struct message *message, void *tag);

	/* Gives one response, or returns false. Requests from before @cutoff time out now. */
	bool (*take_response)(struct transport *transport, uint64_t cutoff, struct response *ret);

	/* Closes the connections once they are idle, so that new ones read certificates again. */
	void (*reconnect)(struct transport *transport);

	/* Abandons the requests in flight. */
	void (*destroy)(struct transport *transport);
};

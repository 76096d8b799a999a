/* Posts several requests at once, over kept connections. It belongs to one thread. */
#pragma once

#include "daemon/delivery/endpoint.h"
#include "daemon/delivery/outcome.h"

#define HTTP_TIMEOUT_SECONDS 15
#define HTTP_MAX_REQUESTS 32
#define HTTP_REASON_SIZE 400

struct http_result {
	void *tag;
	enum outcome outcome;
	long code;	      /* the status, or a negated code of libcurl's */
	uint64_t retry_after; /* or 0 */
	char reason[HTTP_REASON_SIZE];
};

struct http;

/* Loads and initialises libcurl, once. The first request does so too. */
void http_prepare(void);

struct http *http_create(void);

/* Requests that are out are abandoned. */
void http_destroy(struct http *http);

/* Takes the body of @message, which is left empty. */
void http_start(struct http *http, const struct endpoint *endpoint,
		const struct credentials *credentials, struct message *message, void *tag);

/* Returns when a request has news, @wake_fd can be read, or at @deadline. */
void http_wait(struct http *http, int wake_fd, uint64_t deadline);

/* Gives a request that has ended, or that began before @timeouts; or returns false. */
bool http_take_result(struct http *http, uint64_t timeouts, struct http_result *ret);

/* Once no request is out, closes the connections, so that new ones read certificates again. */
void http_reconnect(struct http *http);

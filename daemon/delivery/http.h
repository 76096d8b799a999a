/* Posts to one URL over a kept connection. It blocks, and one thread at a time may use it. */
#pragma once

#include "base/vector.h"

#define HTTP_TIMEOUT_SECONDS 15

enum http_outcome {
	HTTP_ACCEPTED,
	HTTP_TRY_AGAIN,	  /* the network or the server has a passing fault */
	HTTP_MISDIRECTED, /* the set-up is wrong and not the request: credentials, or the path */
	HTTP_REFUSED,	  /* this request will never be accepted */
};

struct http_result {
	enum http_outcome outcome;
	char reason[320];
};

struct http;

/* Returns NULL, or what is wrong with @url as the base of a backend. */
const char *http_check_url(const char *url);

/* A request ends early once @should_abort returns true. Call this before there are threads. */
struct http *http_create(const char *base_url, const char *route, const char *content_type,
			 bool (*should_abort)(void *context), void *context);
void http_destroy(struct http *http);

struct http_result http_post(struct http *http, const struct buffer *body);

enum http_outcome http_outcome_of_status(long status);

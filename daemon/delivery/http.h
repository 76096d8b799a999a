/* The transport that posts with libcurl, several requests at once over kept connections. */
#pragma once

#include "daemon/delivery/transport.h"

/* Loads and initialises libcurl, once. The first request does so too. */
void http_prepare(void);

struct transport *http_create(void);

/*
 * Moves the requests on. Returns when one has made progress, when @wake_fd can be read, or at
 * @deadline. @transport must come from http_create().
 */
void http_wait(struct transport *transport, int wake_fd, uint64_t deadline);

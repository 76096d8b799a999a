/* One HTTP request and its answer, as a route sees them. It runs on the connection's own thread. */
#pragma once

#include "daemon/health/monitor.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

struct exchange {
	struct monitor *monitor;
	struct label_vector arguments; /* of the query, in order; a key may repeat */
	bool takes_gzip;
	int socket;
	int stop_fd;	     /* can be read once the server is stopping */
	int query_slots_fd;  /* a semaphore that limits the query processes */
	bool has_query_slot; /* the server releases the slot once the answer has gone out */

	unsigned int status;
	const char *content_type;
	const char *file_name; /* to save it under; or NULL */
	bool is_gzipped;
	struct buffer body;
	int body_fd; /* a file that is sent in place of @body; or -1 */
};

/* Makes the answer one line of text. */
_printf_(3) void exchange_refuse(struct exchange *exchange, unsigned int status, const char *format,
				 ...);

/* Waits until @fd can be read. Returns -ETIMEDOUT, or -ECANCELED if nobody waits for the answer. */
int exchange_wait(const struct exchange *exchange, int fd, uint64_t deadline);

/* The routes that show profiles. */
void route_home(struct exchange *exchange);
void route_scrape(struct exchange *exchange);
void route_chart(struct exchange *exchange);
void route_stacks(struct exchange *exchange);
void route_causes(struct exchange *exchange);
void route_download(struct exchange *exchange);

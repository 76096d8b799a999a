/* Judges what a server has answered, by the rules of the protocol. No I/O is done here. */
#pragma once

#include "daemon/delivery/transport.h"

/* No text is NULL, unless it says so. All are the server's, and may repeat a secret. */
struct answer {
	struct reply reply; /* its body is followed by a zero byte */
	const char *url;    /* of the request, or NULL */
	uint64_t retry_after;
	const char *grpc_status; /* NULL if there was no such header */
	const char *grpc_message;
	const char *grpc_details; /* in base64 */
};

/* Fills in all of @ret but its tag. */
void answer_judge(const struct protocol *protocol, const struct answer *answer,
		  const struct credentials *secrets, struct response *ret);

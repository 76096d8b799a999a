/* gRPC's framing, and the Status in which it and OTLP describe an error. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#define GRPC_CODES(X)          \
	X(OK)                  \
	X(CANCELLED)           \
	X(UNKNOWN)             \
	X(INVALID_ARGUMENT)    \
	X(DEADLINE_EXCEEDED)   \
	X(NOT_FOUND)           \
	X(ALREADY_EXISTS)      \
	X(PERMISSION_DENIED)   \
	X(RESOURCE_EXHAUSTED)  \
	X(FAILED_PRECONDITION) \
	X(ABORTED)             \
	X(OUT_OF_RANGE)        \
	X(UNIMPLEMENTED)       \
	X(INTERNAL)            \
	X(UNAVAILABLE)         \
	X(DATA_LOSS)           \
	X(UNAUTHENTICATED)

#define GRPC_ENUMERATOR(name) GRPC_##name,

enum grpc_code {
	GRPC_CODES(GRPC_ENUMERATOR) GRPC_CODE_COUNT
};

/* The code in a grpc-status header. Any other text is GRPC_UNKNOWN. */
enum grpc_code grpc_code_parse(const char *text);
const char *grpc_code_name(enum grpc_code code);

/* Makes the body of a call from its one message. */
void grpc_frame(struct buffer *message, bool is_compressed);

/* The first message in the body of an answer. The cursor has failed if there is none. */
struct cursor grpc_unframe(const void *body, size_t size);

struct rpc_status {
	struct buffer message;
	uint64_t retry_delay; /* at most an hour; or 0 */
};

/* Adds to @ret what a packed Status says. Returns whether it is one. */
bool rpc_status_read(const void *bytes, size_t size, struct rpc_status *ret);
void rpc_status_deinit(struct rpc_status *status);

/* Reads OpenTelemetry's ProcessContext message (OTEP 4719), and what OTEP 4947 keeps in it. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

/* An attribute's key is a byte. */
#define MAX_ATTRIBUTE_KEYS 256

/* A longer service.name is no name. */
#define MAX_PUBLISHED_NAME 255

struct attribute_keys {
	VECTOR_FIELDS(struct cursor);
};

/*
 * Returns whether the process has its threads' contexts in otel_thread_ctx_v1. If so, @keys has the
 * names of their attributes, as views into @message.
 */
bool process_context_read(struct cursor message, struct attribute_keys *keys);

/*
 * The resource's service.name, as a view into @message. It is empty if there is none, if it has a
 * zero byte, or if it is the unknown_service that an SDK gives by default.
 */
struct cursor process_context_service(struct cursor message);

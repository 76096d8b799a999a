/* Reads what OTEP 4947 keeps in OpenTelemetry's ProcessContext message. */
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

/* An attribute's key is a byte. */
#define MAX_ATTRIBUTE_KEYS 256

struct attribute_keys {
	VECTOR_FIELDS(struct cursor);
};

/*
 * Returns whether the process has its threads' contexts in otel_thread_ctx_v1. If so, @keys has the
 * names of their attributes, as views into @message.
 */
bool process_context_read(struct cursor message, struct attribute_keys *keys);

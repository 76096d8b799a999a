#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/vector.h"

/* Protobuf messages that follow each other read as one. */
static inline void pack_append(struct buffer *out, const ProtobufCMessage *message)
{
	vector_reserve(out, out->count + protobuf_c_message_get_packed_size(message) + 1);
	out->count += protobuf_c_message_pack(message, out->items + out->count);
}

static inline ProtobufCBinaryData pack_bytes(const struct buffer *bytes)
{
	return (ProtobufCBinaryData){ .len = bytes->count, .data = bytes->items };
}

#include "proto/push/grpc.h"

#include <endian.h>

#include "base/clock.h"
#include "base/text.h"
#include "proto/push/rpc.pb-c.h"

#define GRPC_NAME(name) #name,

enum grpc_code grpc_code_parse(const char *text)
{
	uint64_t code;

	return text_to_u64(text, &code) && code < GRPC_CODE_COUNT ? code : GRPC_UNKNOWN;
}

const char *grpc_code_name(enum grpc_code code)
{
	static const char *const names[] = { GRPC_CODES(GRPC_NAME) };

	return names[code];
}

void grpc_frame(struct buffer *message, bool is_compressed)
{
	uint32_t size = htobe32(message->count);
	struct buffer framed = {};

	vector_push(&framed, is_compressed);
	buffer_append(&framed, &size, sizeof(size));
	buffer_append(&framed, message->items, message->count);
	vector_free(message);
	*message = framed;
}

struct cursor grpc_unframe(const void *body, size_t size)
{
	struct cursor cursor = cursor_over(body, size);

	/* No encoding is offered for the answer. */
	if (cursor_u8(&cursor))
		cursor_fail(&cursor);
	return cursor_slice(&cursor, be32toh(cursor_u32(&cursor)));
}

static uint64_t retry_delay_read(const Rpc__Detail *detail)
{
	Rpc__RetryInfo *info = rpc__retry_info__unpack(NULL, detail->value.len, detail->value.data);
	uint64_t delay = 0;

	if (!info)
		return 0;
	if (info->delay && info->delay->seconds >= 0 && info->delay->nanos >= 0)
		delay = MIN((uint64_t)info->delay->seconds, HOUR / SECOND) * SECOND +
			info->delay->nanos;
	rpc__retry_info__free_unpacked(info, NULL);
	return MIN(delay, HOUR);
}

bool rpc_status_read(const void *bytes, size_t size, struct rpc_status *ret)
{
	Rpc__Status *status = rpc__status__unpack(NULL, size, bytes);

	if (!status)
		return false;
	buffer_append_string(&ret->message, status->message);
	for (size_t i = 0; i < status->n_details; i++)
		if (text_ends_with(status->details[i]->type_url, "/google.rpc.RetryInfo"))
			ret->retry_delay = retry_delay_read(status->details[i]);
	rpc__status__free_unpacked(status, NULL);
	return true;
}

void rpc_status_deinit(struct rpc_status *status)
{
	vector_free(&status->message);
}

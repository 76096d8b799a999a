/* Parca's WriteRaw call, in its JSON form, whose failures are plain HTTP statuses. */
#include <jansson.h>

#include "proto/formats.h"
#include "proto/protocols.h"

static void base64_append(struct buffer *out, const struct buffer *in)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < in->count; at += 3) {
		size_t count = MIN(in->count - at, 3);
		uint32_t bits = 0;

		for (size_t i = 0; i < count; i++)
			bits |= (uint32_t)in->items[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			vector_push(out, i <= count ? digits[bits >> (18 - 6 * i) & 63] : '=');
	}
}

static int text_take(const char *text, size_t size, void *body)
{
	buffer_append(body, text, size);
	return 0;
}

void parca_encode(const struct label_vector *labels, const struct profile *part,
		  struct message *ret)
{
	_cleanup_(vector_freep) struct buffer pprof = pprof_encode(part), encoded = {};
	json_t *list = json_pack("[{ss,ss}]", "name", "__name__", "value",
				 kinds[profile_kind(part)].pushed_name),
	       *request;

	vector_foreach(label, labels)
		json_array_append_new(
			list, json_pack("{ss,ss}", "name", label->key, "value", label->value));
	base64_append(&encoded, &pprof);
	request = json_pack("{s[{s{so},s[{ss}]}]}", "series", "labels", "labels", list, "samples",
			    "rawProfile", buffer_string(&encoded));
	json_dump_callback(request, text_take, &ret->body, JSON_COMPACT);
	json_decref(request);
}

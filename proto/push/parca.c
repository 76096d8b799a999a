/* Parca's WriteRaw call, in its JSON form, whose failures are plain HTTP statuses. */
#include <jansson.h>

#include "base/text.h"
#include "proto/formats/pprof.h"
#include "proto/push/part.h"
#include "proto/push/protocols.h"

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

static void sample_append(json_t *samples, const struct profile *profile)
{
	_cleanup_(vector_freep) struct buffer pprof = pprof_encode(profile), encoded = {};

	base64_append(&encoded, &pprof);
	json_array_append_new(samples, json_pack("{ss}", "rawProfile", buffer_string(&encoded)));
}

static void types_append(json_t *samples, const struct profile *whole, uint64_t types,
			 uint64_t duration)
{
	_cleanup_(part_end) struct part part;

	part_begin_types(&part, whole, 0, types);
	part.profile->duration = duration;
	part_set_labels(&part, &(struct label_vector){});
	for (uint32_t i = 0; i < profile_sample_count(whole); i++)
		part_add(&part, whole, i);
	sample_append(samples, part.profile);
}

/* Parca draws a profile that has a duration as a rate, so the in-use types go in one without. */
static json_t *samples_make(const struct profile *part)
{
	uint64_t in_use = 0, all = (1UL << part->type_count) - 1;
	json_t *samples = json_array();

	for (size_t i = 0; i < part->type_count; i++)
		if (text_after(profile_string(part, part->types[i].name), "inuse_"))
			in_use |= 1UL << i;
	if (!in_use)
		sample_append(samples, part);
	if (in_use && in_use != all)
		types_append(samples, part, all & ~in_use, part->duration);
	if (in_use)
		types_append(samples, part, in_use, 0);
	return samples;
}

void parca_encode(const struct label_vector *labels, const struct profile *part,
		  struct message *ret)
{
	json_t *list = json_pack("[{ss,ss}]", "name", "__name__", "value",
				 kinds[profile_kind(part)].pushed_name),
	       *request;

	vector_foreach(label, labels)
		json_array_append_new(
			list, json_pack("{ss,ss}", "name", label->key, "value", label->value));
	request = json_pack("{s[{s{so},so}]}", "series", "labels", "labels", list, "samples",
			    samples_make(part));
	json_dump_callback(request, text_take, &ret->body, JSON_COMPACT);
	json_decref(request);
}

/* WriteRawResponse has no field. */
bool parca_is_receipt(const struct reply *reply)
{
	json_auto_t *body = json_loadb(reply->body, reply->size, 0, NULL);

	return reply->status == 200 && json_is_object(body) && !json_object_size(body);
}

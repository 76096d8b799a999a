/* Parca's WriteRaw call, over gRPC and in its JSON form, whose failures are plain HTTP statuses. */
#include <jansson.h>

#include "base/base64.h"
#include "base/text.h"
#include "proto/formats/pprof.h"
#include "proto/push/pack.h"
#include "proto/push/parca.pb-c.h"
#include "proto/push/protocols.h"
#include "proto/push/series.h"

#define MAX_PPROFS 2

struct pprofs {
	struct buffer items[MAX_PPROFS];
	size_t count;
};

static void pprofs_deinit(struct pprofs *pprofs)
{
	vector_foreach(pprof, pprofs)
		vector_free(pprof);
}

static struct buffer types_encode(const struct profile *whole, uint64_t types, uint64_t duration)
{
	_cleanup_(part_end) struct part part;

	part_begin_types(&part, whole, 0, types);
	part.profile->duration = duration;
	part_set_labels(&part, &(struct label_vector){});
	for (uint32_t i = 0; i < profile_sample_count(whole); i++)
		part_add(&part, whole, i);
	return pprof_encode(part.profile);
}

/* Parca draws a profile that has a duration as a rate, so the in-use types go in one without. */
static struct pprofs pprofs_make(const struct profile *part)
{
	uint64_t in_use = 0, all = (1UL << part->type_count) - 1;
	struct pprofs pprofs = {};

	for (size_t i = 0; i < part->type_count; i++)
		if (type_is_level(profile_string(part, part->types[i].name)))
			in_use |= 1UL << i;
	if (!in_use)
		pprofs.items[pprofs.count++] = pprof_encode(part);
	if (in_use && in_use != all)
		pprofs.items[pprofs.count++] = types_encode(part, all & ~in_use, part->duration);
	if (in_use)
		pprofs.items[pprofs.count++] = types_encode(part, in_use, 0);
	return pprofs;
}

static int text_take(const char *text, size_t size, void *body)
{
	buffer_append(body, text, size);
	return 0;
}

void parca_encode(const struct label_vector *labels, const struct profile *part,
		  struct message *ret)
{
	_cleanup_(pprofs_deinit) struct pprofs pprofs = pprofs_make(part);
	json_t *list = json_pack("[{ss,ss}]", "name", "__name__", "value",
				 kinds[profile_kind(part)].pushed_name);
	json_t *samples = json_array(), *request;

	vector_foreach(label, labels)
		json_array_append_new(
			list, json_pack("{ss,ss}", "name", label->key, "value", label->value));
	vector_foreach(pprof, &pprofs) {
		_cleanup_(vector_freep) struct buffer text = {};

		base64_encode(pprof, &text);
		json_array_append_new(samples,
				      json_pack("{ss}", "rawProfile", buffer_string(&text)));
	}
	request = json_pack("{s[{s{so},so}]}", "series", "labels", "labels", list, "samples",
			    samples);
	json_dump_callback(request, text_take, &ret->body, JSON_COMPACT);
	json_decref(request);
}

void parca_grpc_encode(const struct label_vector *labels, const struct profile *part,
		       struct message *ret)
{
	_cleanup_(pprofs_deinit) struct pprofs pprofs = pprofs_make(part);
	struct label name = { "__name__", kinds[profile_kind(part)].pushed_name };
	Parca__Label items[MAX_SERIES_LABELS + 1], *item_pointers[ARRAY_SIZE(items)];
	Parca__Sample samples[MAX_PPROFS], *sample_pointers[MAX_PPROFS];
	Parca__LabelSet set = PARCA__LABEL_SET__INIT;
	Parca__Series series = PARCA__SERIES__INIT;
	Parca__Request request = PARCA__REQUEST__INIT;

	set.n_labels = MIN(labels->count + 1, ARRAY_SIZE(items));
	set.labels = item_pointers;
	for (size_t i = 0; i < set.n_labels; i++) {
		const struct label *label = i ? &labels->items[i - 1] : &name;

		item_pointers[i] = &items[i];
		parca__label__init(&items[i]);
		items[i].name = (char *)label->key;
		items[i].value = (char *)label->value;
	}
	for (size_t i = 0; i < pprofs.count; i++) {
		sample_pointers[i] = &samples[i];
		parca__sample__init(&samples[i]);
		samples[i].pprof = pack_bytes(&pprofs.items[i]);
	}
	series.labels = &set;
	series.n_samples = pprofs.count;
	series.samples = sample_pointers;
	request.series = &series;
	pack_append(&ret->body, &request.base);
}

/* WriteRawResponse has no field. */
bool parca_is_receipt(const struct reply *reply)
{
	json_auto_t *body = json_loadb(reply->body, reply->size, 0, NULL);

	return reply->status == 200 && json_is_object(body) && !json_object_size(body);
}

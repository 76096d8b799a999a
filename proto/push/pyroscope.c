/* Pyroscope's Push route. */
#include "proto/formats/pprof.h"
#include "proto/push/pack.h"
#include "proto/push/protocols.h"
#include "proto/push/pyroscope.pb-c.h"
#include "proto/push/series.h"

static void label_set(Pyroscope__Label *label, const char *name, const char *value)
{
	pyroscope__label__init(label);
	label->name = (char *)name;
	label->value = (char *)value;
}

void pyroscope_encode(const struct label_vector *labels, const struct profile *part,
		      struct message *ret)
{
	_cleanup_(vector_freep) struct buffer pprof = pprof_encode(part);
	Pyroscope__Label items[MAX_SERIES_LABELS + 2], *pointers[ARRAY_SIZE(items)];
	Pyroscope__Profile profile = PYROSCOPE__PROFILE__INIT, *profiles = &profile;
	Pyroscope__Series series = PYROSCOPE__SERIES__INIT, *list = &series;
	Pyroscope__Request request = PYROSCOPE__REQUEST__INIT;

	label_set(&items[series.n_labels++], "__name__", kinds[profile_kind(part)].pushed_name);
	label_set(&items[series.n_labels++], "__delta__", "false");
	vector_foreach(label, labels)
		if (series.n_labels < ARRAY_SIZE(items))
			label_set(&items[series.n_labels++], label->key, label->value);
	for (size_t i = 0; i < series.n_labels; i++)
		pointers[i] = &items[i];
	series.labels = pointers;
	profile.pprof = pack_bytes(&pprof);
	series.n_profiles = 1;
	series.profiles = &profiles;
	request.n_series = 1;
	request.series = &list;
	pack_append(&ret->body, &request.base);
}

/* The response is an empty message today. A protobuf body may gain fields later. */
bool pyroscope_is_receipt(const struct reply *reply)
{
	Pyroscope__Response *response;

	if (reply->status != 200)
		return false;
	if (!reply_is_protobuf(reply))
		return !reply->size && !*reply->content_type;
	response = pyroscope__response__unpack(NULL, reply->size, (const uint8_t *)reply->body);
	if (!response)
		return false;
	pyroscope__response__free_unpacked(response, NULL);
	return true;
}

/* Pyroscope's Push route. */
#include "proto/formats/pprof.h"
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
	size_t size;

	label_set(&items[series.n_labels++], "__name__", kinds[profile_kind(part)].pushed_name);
	label_set(&items[series.n_labels++], "__delta__", "false");
	vector_foreach(label, labels)
		if (series.n_labels < ARRAY_SIZE(items))
			label_set(&items[series.n_labels++], label->key, label->value);
	for (size_t i = 0; i < series.n_labels; i++)
		pointers[i] = &items[i];
	series.labels = pointers;
	profile.pprof = (ProtobufCBinaryData){ pprof.count, pprof.items };
	series.n_profiles = 1;
	series.profiles = &profiles;
	request.n_series = 1;
	request.series = &list;

	size = pyroscope__request__get_packed_size(&request);
	vector_reserve(&ret->body, size);
	ret->body.count = pyroscope__request__pack(&request, ret->body.items);
}

/* The response is an empty message today. A protobuf body may gain fields later. */
bool pyroscope_is_receipt(const struct reply *reply)
{
	Pyroscope__Response *response;

	if (reply->status != 200)
		return false;
	if (!strcasestr(reply->content_type, "proto"))
		return !reply->size && !*reply->content_type;
	response = pyroscope__response__unpack(NULL, reply->size, (const uint8_t *)reply->body);
	if (!response)
		return false;
	pyroscope__response__free_unpacked(response, NULL);
	return true;
}

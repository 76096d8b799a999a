#include "proto/pyroscope.h"

#include "base/alloc.h"
#include "proto/formats.h"
#include "proto/pyroscope.pb-c.h"

/* All series of a request draw on the backend's burst at once, by their decompressed size. */
#define MAX_REQUEST_SIZE MIB

struct encoder {
	struct body_vector *bodies;
	size_t size; /* of the last body, decompressed */
};

static void label_set(Pyroscope__Label *label, const char *name, const char *value)
{
	pyroscope__label__init(label);
	label->name = (char *)name;
	label->value = (char *)value;
}

/* Requests that follow each other read as one, with the series of all. */
static void series_append(struct buffer *body, const struct label_vector *labels, char *pprof,
			  size_t size)
{
	Pyroscope__Label items[MAX_SERIES_LABELS + 2], *pointers[ARRAY_SIZE(items)];
	Pyroscope__Profile profile = PYROSCOPE__PROFILE__INIT, *profiles = &profile;
	Pyroscope__Series series = PYROSCOPE__SERIES__INIT, *list = &series;
	Pyroscope__Request request = PYROSCOPE__REQUEST__INIT;

	label_set(&items[series.n_labels++], "__name__", "process_cpu");
	label_set(&items[series.n_labels++], "__delta__", "false");
	vector_foreach(label, labels)
		if (series.n_labels < ARRAY_SIZE(items))
			label_set(&items[series.n_labels++], label->key, label->value);
	for (size_t i = 0; i < series.n_labels; i++)
		pointers[i] = &items[i];
	series.labels = pointers;
	profile.pprof = (ProtobufCBinaryData){ size, (uint8_t *)pprof };
	series.n_profiles = 1;
	series.profiles = &profiles;
	request.n_series = 1;
	request.series = &list;

	size = pyroscope__request__get_packed_size(&request);
	vector_reserve(body, body->count + size);
	body->count += pyroscope__request__pack(&request, body->items + body->count);
}

static void part_encode(const struct label_vector *labels, const struct profile *part,
			void *context)
{
	struct encoder *encoder = context;
	_cleanup_(freep) char *pprof = NULL;
	size_t size = 0, weight = profile_memory(part);
	FILE *memory = xopen_memstream(&pprof, &size);

	pprof_write(part, memory);
	fclose(memory);
	vector_foreach(label, labels)
		weight += strlen(label->key) + strlen(label->value);
	if (!encoder->size || encoder->size + weight > MAX_REQUEST_SIZE) {
		vector_push(encoder->bodies, (struct buffer){});
		encoder->size = 0;
	}
	encoder->size += weight;
	series_append(vector_last(encoder->bodies), labels, pprof, size);
}

void pyroscope_encode(const struct profile *profile, const struct series_plan *plan,
		      struct body_vector *bodies)
{
	series_split(profile, plan, part_encode, &(struct encoder){ .bodies = bodies });
}

/* OTLP's export of profiles. A request has one series as its resource, and a profile for each type.
 */
#include "base/alloc.h"
#include "base/text.h"
#include "proto/push/otlp.pb-c.h"
#include "proto/push/otlp_dictionary.h"
#include "proto/push/pack.h"
#include "proto/push/protocols.h"
#include "proto/push/series.h"

/* The name that the semantic conventions have for a label, or the label's own. */
static const char *attribute_name(const struct label_vector *labels, const char *key)
{
	static const struct label names[] = {
		{ SERVICE_KEY, "service.name" },       { "host", "host.name" },
		{ "namespace", "k8s.namespace.name" }, { "pod", "k8s.pod.name" },
		{ "container", "container.name" },     { "container_id", "container.id" },
	};
	const char *name = key;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (text_equal(names[i].key, key))
			name = names[i].value;
	if (text_equal(key, "container") && label_vector_find(labels, "pod"))
		name = "k8s.container.name";
	/* Backends put _ for each dot, and refuse a series in which two names are then the same. */
	vector_foreach(other, labels)
		if (!text_equal(other->key, key) && label_names_match(other->key, name))
			return key;
	return name;
}

static bool type_is(const struct profile *part, struct profile_type type, const char *name,
		    const char *unit)
{
	return text_equal(profile_string(part, type.name), name) &&
	       text_equal(profile_string(part, type.unit), unit);
}

/* The longest period that the values are all multiples of. For our own windows it is theirs. */
static uint64_t period_find(const struct profile *part, size_t type)
{
	uint64_t period = part->period;

	for (uint32_t i = 0; i < profile_sample_count(part); i++) {
		for (uint64_t rest = llabs(profile_sample(part, i).values[type]); rest;) {
			uint64_t remainder = period % rest;

			period = rest;
			rest = remainder;
		}
	}
	return period ?: 1;
}

static Otlp__ValueType value_type(struct otlp_dictionary *dictionary, const char *name,
				  const char *unit)
{
	Otlp__ValueType message = OTLP__VALUE_TYPE__INIT;

	message.type = otlp_string(dictionary, name);
	message.unit = otlp_string(dictionary, unit);
	return message;
}

/*
 * CPU time goes as a count of samples and their period, the one form that backends take for a CPU
 * profile. Returns what each value is to be divided by.
 */
static int64_t header_put(struct otlp_dictionary *dictionary, size_t type, struct buffer *out)
{
	const struct profile *part = dictionary->profile;
	const char *name = profile_string(part, part->types[type].name);
	bool is_cpu = type_is(part, part->types[type], "cpu", "nanoseconds");
	Otlp__Profile header = OTLP__PROFILE__INIT;
	Otlp__ValueType sample_type, period_type;

	if (is_cpu) {
		sample_type = value_type(dictionary, "samples", "count");
		period_type = value_type(dictionary, "cpu", "nanoseconds");
	} else {
		sample_type =
			value_type(dictionary, name, profile_string(part, part->types[type].unit));
		period_type = value_type(dictionary, profile_string(part, part->period_type.name),
					 profile_string(part, part->period_type.unit));
	}
	header.sample_type = &sample_type;
	header.period_type = &period_type;
	/* Without a period, Pyroscope ignores the period's type, and with it the profile's name. */
	header.period = (int64_t)(is_cpu ? period_find(part, type) : MAX(part->period, 1));
	header.time = part->time;
	/* Parca draws a profile that has a duration as a rate. */
	header.duration = type_is_level(name) ? 0 : part->duration;
	pack_append(out, &header.base);
	return is_cpu ? header.period : 1;
}

/*
 * Zeroes are sent too: a heap with nothing in use is a point of its series. Samples repeat the
 * resource's attributes, which a collector passes on in a form that backends cannot read yet.
 */
static struct buffer profile_pack(struct otlp_dictionary *dictionary,
				  const struct label_vector *labels, size_t type)
{
	struct buffer packed = {};
	int64_t divisor = header_put(dictionary, type, &packed);
	size_t count = profile_sample_count(dictionary->profile) ?
			       MIN(labels->count, MAX_SERIES_LABELS) :
			       0;
	uint32_t attributes[MAX_SERIES_LABELS];

	for (size_t i = 0; i < count; i++)
		attributes[i] =
			otlp_attribute(dictionary, attribute_name(labels, labels->items[i].key),
				       labels->items[i].value);
	for (uint32_t i = 0; i < profile_sample_count(dictionary->profile); i++) {
		struct profile_sample from = profile_sample(dictionary->profile, i);
		Otlp__Profile element = OTLP__PROFILE__INIT;
		Otlp__Sample sample = OTLP__SAMPLE__INIT;
		int64_t value = from.values[type] / divisor;

		sample.stack = otlp_stack(dictionary, &from);
		sample.link = otlp_link(dictionary, &from);
		sample.n_attributes = count;
		sample.attributes = attributes;
		sample.n_values = 1;
		sample.values = &value;
		element.sample = &sample;
		pack_append(&packed, &element.base);
	}
	return packed;
}

static void request_pack(const struct label_vector *labels, Otlp__ScopeProfiles *profiles,
			 const struct buffer *dictionary, struct buffer *out)
{
	Otlp__KeyValue attributes[MAX_SERIES_LABELS], *pointers[MAX_SERIES_LABELS];
	Otlp__Value values[MAX_SERIES_LABELS];
	Otlp__ResourceProfiles resource_profiles = OTLP__RESOURCE_PROFILES__INIT;
	Otlp__Resource resource = OTLP__RESOURCE__INIT;
	Otlp__Request request = OTLP__REQUEST__INIT;

	resource.n_attributes = MIN(labels->count, MAX_SERIES_LABELS);
	resource.attributes = pointers;
	for (size_t i = 0; i < resource.n_attributes; i++) {
		pointers[i] = &attributes[i];
		otlp__key_value__init(&attributes[i]);
		otlp__value__init(&values[i]);
		attributes[i].key = (char *)attribute_name(labels, labels->items[i].key);
		attributes[i].value = &values[i];
		values[i].text = (char *)labels->items[i].value;
	}
	resource_profiles.resource = &resource;
	resource_profiles.scope_profiles = profiles;
	request.resource_profiles = &resource_profiles;
	request.dictionary = pack_bytes(dictionary);
	pack_append(out, &request.base);
}

static void encode(const struct label_vector *labels, const struct profile *part,
		   struct message *ret, bool doubles_functions)
{
	_cleanup_(otlp_dictionary_deinit) struct otlp_dictionary dictionary;
	_cleanup_(vector_freep) struct buffer tables = {};
	Otlp__ScopeProfiles profiles = OTLP__SCOPE_PROFILES__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;
	ProtobufCBinaryData packed[PROFILE_MAX_TYPES];

	otlp_dictionary_init(&dictionary, part);
	dictionary.doubles_functions = doubles_functions;
	for (size_t type = 0; type < part->type_count; type++) {
		struct buffer profile = profile_pack(&dictionary, labels, type);

		packed[type] = pack_bytes(&profile);
	}
	scope.name = (char *)"lsprofd";
	scope.version = (char *)VERSION;
	profiles.scope = &scope;
	profiles.n_profiles = part->type_count;
	profiles.profiles = packed;
	tables = otlp_dictionary_pack(&dictionary);
	request_pack(labels, &profiles, &tables, &ret->body);
	for (size_t type = 0; type < part->type_count; type++)
		free(packed[type].data);
}

void otlp_encode(const struct label_vector *labels, const struct profile *part, struct message *ret)
{
	encode(labels, part, ret, false);
}

/* Parca takes OTLP only over gRPC. */
void otlp_grpc_encode(const struct label_vector *labels, const struct profile *part,
		      struct message *ret)
{
	encode(labels, part, ret, true);
}

static Otlp__Response *response_unpack(const struct reply *reply)
{
	return otlp__response__unpack(NULL, reply->size, (const uint8_t *)reply->body);
}

bool otlp_is_receipt(const struct reply *reply)
{
	Otlp__Response *response;

	if (!reply_is_protobuf(reply))
		return !reply->size && !*reply->content_type;
	response = response_unpack(reply);
	if (!response)
		return false;
	otlp__response__free_unpacked(response, NULL);
	return true;
}

bool otlp_is_partial(const struct reply *reply, struct buffer *ret_remark)
{
	Otlp__Response *response = response_unpack(reply);
	bool is_partial = false;

	if (!response)
		return false;
	if (response->partial_success) {
		is_partial = response->partial_success->rejected_profiles > 0;
		buffer_append_string(ret_remark, response->partial_success->error_message);
	}
	otlp__response__free_unpacked(response, NULL);
	return is_partial;
}

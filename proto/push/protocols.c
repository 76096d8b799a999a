#include "proto/push/protocols.h"

#include <jansson.h>
#include <strings.h>

#include "base/clock.h"
#include "proto/formats/gzip.h"
#include "proto/formats/pprof.h"
#include "proto/push/grpc.h"
#include "proto/push/series.h"

/* Pyroscope refuses a profile that began over an hour ago. */
#define PYROSCOPE_MAX_AGE (55 * MINUTE)

static bool json_says_something(const json_t *value)
{
	return json_is_true(value) || json_string_length(value) || json_object_size(value) ||
	       json_array_size(value);
}

/* Connect names its codes, gRPC numbers them from 1, and others repeat HTTP's. */
static bool code_is_error(const json_t *code)
{
	static const char *const names[] = { "aborted",
					     "canceled",
					     "data_loss",
					     "deadline_exceeded",
					     "failed_precondition",
					     "internal",
					     "invalid_argument",
					     "not_found",
					     "out_of_range",
					     "permission_denied",
					     "resource_exhausted",
					     "unauthenticated",
					     "unavailable",
					     "unimplemented",
					     "unknown",
					     "error" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcasecmp(json_string_value(code) ?: "", names[i]) == 0)
			return true;
	return json_integer_value(code) && json_integer_value(code) / 100 != 2;
}

/* Whether the body is a JSON object that reports an error, in one of the usual ways. */
static bool reply_is_json_error(const struct reply *reply)
{
	json_auto_t *body = json_loadb(reply->body, reply->size, 0, NULL);
	const char *status = json_string_value(json_object_get(body, "status")) ?: "";

	return json_says_something(json_object_get(body, "error")) ||
	       json_says_something(json_object_get(body, "errors")) ||
	       json_is_false(json_object_get(body, "ok")) ||
	       json_is_false(json_object_get(body, "success")) ||
	       strcasecmp(status, "error") == 0 ||
	       (json_object_get(body, "message") && code_is_error(json_object_get(body, "code")));
}

/* A plain POST has no receipt of its own. */
static bool plain_is_receipt(const struct reply *reply)
{
	return !reply_is_json_error(reply);
}

/* gRPC's receipt is a status of its own, so a 2xx without one comes from something else. */
static bool never_a_receipt(const struct reply *reply)
{
	(void)reply;
	return false;
}

static void plain_encode(const struct label_vector *labels, const struct profile *part,
			 struct message *ret)
{
	(void)labels;
	ret->body = pprof_encode(part);
}

const struct protocol protocols[] = {
	{ .name = "pyroscope",
	  .route = "/push.v1.PusherService/Push",
	  .content_type = "application/proto",
	  .encode = pyroscope_encode,
	  .is_receipt = pyroscope_is_receipt,
	  .max_age = PYROSCOPE_MAX_AGE,
	  .max_labels = MAX_SERIES_LABELS,
	  .keeps_spans = true },
	/* The server adds pyroscope_spy here, beside __name__ and __delta__. */
	{ .name = "ingest",
	  .route = "/ingest",
	  .content_type = "application/octet-stream",
	  .encode = ingest_encode,
	  .is_receipt = ingest_is_receipt,
	  .max_age = PYROSCOPE_MAX_AGE,
	  .max_labels = MAX_SERIES_LABELS - 1,
	  .goes_on_samples = ingest_cannot_spell,
	  .keeps_spans = true },
	{ .name = "parca",
	  .route = "/api/profiles/writeraw",
	  .content_type = "application/json",
	  .encode = parca_encode,
	  .is_receipt = parca_is_receipt,
	  .max_labels = MAX_SERIES_LABELS },
	{ .name = "parca-grpc",
	  .route = "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw",
	  .content_type = "application/grpc",
	  .is_grpc = true,
	  .encode = parca_grpc_encode,
	  .is_receipt = never_a_receipt,
	  .max_labels = MAX_SERIES_LABELS },
	/* Pyroscope, which is what most collectors lead to, adds four labels to OTLP's. */
	{ .name = "otlp",
	  .route = "/v1development/profiles",
	  .content_type = "application/x-protobuf",
	  .is_otlp = true,
	  .encode = otlp_encode,
	  .is_receipt = otlp_is_receipt,
	  .max_age = PYROSCOPE_MAX_AGE,
	  .max_labels = MAX_SERIES_LABELS - 2,
	  .keeps_spans = true },
	{ .name = "otlp-grpc",
	  .route = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export",
	  .content_type = "application/grpc",
	  .is_grpc = true,
	  .is_otlp = true,
	  .encode = otlp_grpc_encode,
	  .is_receipt = never_a_receipt,
	  .max_age = PYROSCOPE_MAX_AGE,
	  .max_labels = MAX_SERIES_LABELS - 2,
	  .keeps_spans = true },
	{ .name = "pprof",
	  .content_type = "application/octet-stream",
	  .encode = plain_encode,
	  .is_receipt = plain_is_receipt,
	  .max_labels = MAX_SERIES_LABELS,
	  .merges = true,
	  .keeps_spans = true },
	{},
};

const struct protocol *protocol_by_name(const char *name)
{
	for (const struct protocol *protocol = protocols; protocol->name; protocol++)
		if (strcasecmp(protocol->name, name) == 0)
			return protocol;
	return NULL;
}

void message_make(const struct protocol *protocol, const struct label_vector *labels,
		  const struct profile *part, bool may_compress, struct message *ret)
{
	protocol->encode(labels, part, ret);
	ret->is_gzipped = protocol->is_otlp && may_compress;
	if (ret->is_gzipped) {
		_cleanup_(vector_freep) struct buffer plain = ret->body;

		ret->body = gzip_compress(&plain);
	}
	if (protocol->is_grpc)
		grpc_frame(&ret->body, ret->is_gzipped);
}

void message_deinit(struct message *message)
{
	vector_free(&message->query);
	vector_free(&message->body);
}

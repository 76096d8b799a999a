/* Pyroscope's older route, which takes the labels in the URL as SERVICE{KEY=VALUE,...}. */
#include <ctype.h>

#include "base/clock.h"
#include "base/text.h"
#include "proto/formats/pprof.h"
#include "proto/push/protocols.h"

/* Proxies refuse a long URL. */
#define LONGEST_VALUE 128

/* The server cuts a value at these, and knows no escape. */
#define VALUE_ENDS ",}"

/* Sample labels become series labels there too. The service is the exception: the URL's wins. */
bool ingest_cannot_spell(const struct label *label)
{
	return !text_equal(label->key, SERVICE_KEY) &&
	       (strpbrk(label->value, VALUE_ENDS " ") || strlen(label->value) > LONGEST_VALUE);
}

static bool fits_service(unsigned char byte)
{
	return isalnum(byte) || strchr("_./-", byte);
}

static void name_make(const struct label_vector *labels, struct buffer *name)
{
	const char *service = labels->items[0].value, *separator = "";
	bool service_fits = true;

	for (const char *at = service; *at; at++) {
		vector_push(name, fits_service(*at) ? *at : '_');
		service_fits &= fits_service(*at);
	}
	vector_push(name, '{');
	for (size_t i = service_fits; i < labels->count; i++, separator = ",") {
		buffer_printf(name, "%s%s=", separator, labels->items[i].key);
		for (const char *at = labels->items[i].value; *at; at++)
			buffer_printf(name, strchr(VALUE_ENDS, *at) ? "%%%02X" : "%c", *at);
	}
	vector_push(name, '}');
}

void ingest_encode(const struct label_vector *labels, const struct profile *part,
		   struct message *ret)
{
	_cleanup_(vector_freep) struct buffer name = {};

	name_make(labels, &name);
	buffer_printf(&ret->query,
		      "format=pprof&spyName=lsprofd&from=%lu&until=%lu&name=", part->time / SECOND,
		      (part->time + part->duration + SECOND - 1) / SECOND);
	vector_foreach(byte, &name)
		buffer_printf(&ret->query, fits_service(*byte) ? "%c" : "%%%02X", *byte);
	ret->body = pprof_encode(part);
}

bool ingest_is_receipt(const struct reply *reply)
{
	return !reply->size && !reply_is_web_page(reply);
}

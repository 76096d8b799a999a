#include "proto/protocols.h"

#include <strings.h>

#include "proto/formats.h"

static void plain_encode(const struct label_vector *labels, const struct profile *part,
			 struct message *ret)
{
	(void)labels;
	ret->body = pprof_encode(part);
}

const struct protocol protocols[] = {
	{ "pyroscope", "/push.v1.PusherService/Push", "application/proto", pyroscope_encode, false,
	  NULL, true },
	{ "ingest", "/ingest", "application/octet-stream", ingest_encode, false,
	  ingest_cannot_spell, true },
	{ "parca", "/api/profiles/writeraw", "application/json", parca_encode, false, NULL, false },
	{ "pprof", NULL, "application/octet-stream", plain_encode, true, NULL, true },
	{},
};

const struct protocol *protocol_by_name(const char *name)
{
	for (const struct protocol *protocol = protocols; protocol->name; protocol++)
		if (strcasecmp(protocol->name, name) == 0)
			return protocol;
	return NULL;
}

void message_deinit(struct message *message)
{
	vector_free(&message->query);
	vector_free(&message->body);
}

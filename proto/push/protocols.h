/* The ways in which a profile can be pushed. Each request holds one part of one window. */
#pragma once

#include "proto/profile/kinds.h"
#include "proto/profile/labels.h"

struct message {
	struct buffer query; /* for the URL, without its question mark */
	struct buffer body;
	bool is_gzipped; /* as a whole, or within gRPC's frame */
};

struct reply {
	long status;
	const char *content_type; /* or "" */
	const char *body;
	size_t size;
};

static inline bool reply_is_web_page(const struct reply *reply)
{
	return strcasestr(reply->content_type, "text/html");
}

static inline bool reply_is_protobuf(const struct reply *reply)
{
	return strcasestr(reply->content_type, "proto");
}

struct protocol {
	const char *name;
	const char *route; /* below the URL; NULL if the URL is used as it is */
	const char *content_type;
	bool is_grpc;
	bool is_otlp; /* its body is not compressed already, and a success may be partial */
	void (*encode)(const struct label_vector *labels, const struct profile *part,
		       struct message *ret);
	/* For a 2xx. Gateways and login pages answer with 200 too, and store nothing. */
	bool (*is_receipt)(const struct reply *reply);
	uint64_t max_age;  /* past which its servers refuse a window by default; or 0 */
	size_t max_labels; /* on a series, beside those that the protocol adds */
	bool merges;	   /* as in a series_plan */
	bool (*goes_on_samples)(const struct label *label); /* likewise */
	bool keeps_spans;				    /* likewise */
};

/* The first is the default, and the last has no name. */
extern const struct protocol protocols[];

/* NULL if none has this name. */
const struct protocol *protocol_by_name(const char *name);

/* Encodes @part, and compresses and frames it as the protocol asks. */
void message_make(const struct protocol *protocol, const struct label_vector *labels,
		  const struct profile *part, bool may_compress, struct message *ret);
void message_deinit(struct message *message);

void pyroscope_encode(const struct label_vector *labels, const struct profile *part,
		      struct message *ret);
void ingest_encode(const struct label_vector *labels, const struct profile *part,
		   struct message *ret);
bool pyroscope_is_receipt(const struct reply *reply);
bool ingest_is_receipt(const struct reply *reply);
bool parca_is_receipt(const struct reply *reply);
bool ingest_cannot_spell(const struct label *label);
void parca_encode(const struct label_vector *labels, const struct profile *part,
		  struct message *ret);
void parca_grpc_encode(const struct label_vector *labels, const struct profile *part,
		       struct message *ret);
void otlp_encode(const struct label_vector *labels, const struct profile *part,
		 struct message *ret);
void otlp_grpc_encode(const struct label_vector *labels, const struct profile *part,
		      struct message *ret);
bool otlp_is_receipt(const struct reply *reply);

/* Whether a receipt says that profiles were rejected. Appends its reason, or its warning. */
bool otlp_is_partial(const struct reply *reply, struct buffer *ret_remark);

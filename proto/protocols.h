/* The ways in which a profile can be pushed. Each request holds one part of one window. */
#pragma once

#include "proto/kinds.h"
#include "proto/labels.h"

struct message {
	struct buffer query; /* for the URL, without its question mark */
	struct buffer body;
};

struct protocol {
	const char *name;
	const char *route; /* below the URL; NULL if the URL is used as it is */
	const char *content_type;
	void (*encode)(const struct label_vector *labels, const struct profile *part,
		       struct message *ret);
	bool merges;					    /* as in a series_plan */
	bool (*goes_on_samples)(const struct label *label); /* likewise */
	bool keeps_spans;				    /* likewise */
};

/* The first is the default, and the last has no name. */
extern const struct protocol protocols[];

/* NULL if none has this name. */
const struct protocol *protocol_by_name(const char *name);

void pyroscope_encode(const struct label_vector *labels, const struct profile *part,
		      struct message *ret);
void ingest_encode(const struct label_vector *labels, const struct profile *part,
		   struct message *ret);
bool ingest_cannot_spell(const struct label *label);
void parca_encode(const struct label_vector *labels, const struct profile *part,
		  struct message *ret);

void message_deinit(struct message *message);

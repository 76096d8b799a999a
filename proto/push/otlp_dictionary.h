/*
 * The tables that all profiles of an OTLP request share. An entry is added when it is first used,
 * and only once. Entry 0 of each table is empty, and stands for none.
 */
#pragma once

#include "proto/profile/profile.h"

enum otlp_table {
	OTLP_MAPPINGS,
	OTLP_LOCATIONS,
	OTLP_FUNCTIONS,
	OTLP_LINKS,
	OTLP_STRINGS,
	OTLP_ATTRIBUTES,
	OTLP_STACKS,
	OTLP_TABLES,
};

struct otlp_dictionary {
	const struct profile *profile;
	struct interner tables[OTLP_TABLES]; /* of packed entries */
	uint32_t *locations;		     /* by the profile's number: the index, or 0 */
	struct u32_vector stack;
	struct buffer packed;

	/* Parca reads the function before the one that a line names, so each can follow its twin.
	 */
	bool doubles_functions;
};

void otlp_dictionary_init(struct otlp_dictionary *dictionary, const struct profile *profile);
void otlp_dictionary_deinit(struct otlp_dictionary *dictionary);

/* Each returns an index. @sample is one of the profile's. */
uint32_t otlp_string(struct otlp_dictionary *dictionary, const char *text);
uint32_t otlp_attribute(struct otlp_dictionary *dictionary, const char *key, const char *text);
uint32_t otlp_stack(struct otlp_dictionary *dictionary, const struct profile_sample *sample);
uint32_t otlp_link(struct otlp_dictionary *dictionary, const struct profile_sample *sample);

struct buffer otlp_dictionary_pack(const struct otlp_dictionary *dictionary);

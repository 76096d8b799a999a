/* The configuration's rules, and the labels that a process ends up with. */
#pragma once

#include "daemon/labels/facts.h"
#include "proto/profile/labels.h"

#define MAX_NAMING_RULES 256

/* A rule does not own its strings. */
struct rule {
	struct string_vector globs[FACT_COUNT];
	struct string_vector command_globs;
	const char *service;	     /* a template, or NULL */
	struct label_vector labels;  /* the values are templates */
	struct label_vector renames; /* the values are the new keys */
};

struct rules {
	VECTOR_FIELDS(struct rule);
};

/*
 * A bit for each rule whose patterns a command line matches. The command line itself is not kept.
 */
struct command_matches {
	uint64_t bits[MAX_NAMING_RULES / 64];
};

/*
 * A process's labels. They point into the rules, the facts and the fixed labels that they came
 * from.
 */
struct labelling {
	uint64_t serial; /* no other has it, and it is not 0 */
	const char *service;
	struct label_vector labels;
	VECTOR(char *) owned;
};

void rules_deinit(struct rules *rules);

bool rules_need_commands(const struct rules *rules);
bool rules_name_services(const struct rules *rules);

/* @command has its arguments joined by spaces. */
struct command_matches rules_match_command(const struct rules *rules, const char *command);

/* Adds the labels that rules make, and the new names of those that @keys has. */
void rules_list_keys(const struct rules *rules, struct string_vector *keys);

/* *@ret starts zeroed. FACT_SERVICE is the service's name where no rule gives one. */
void labelling_make(const struct rules *rules, const struct label_vector *fixed, struct facts facts,
		    const struct command_matches *command, struct labelling *ret);
void labelling_deinit(struct labelling *labelling);

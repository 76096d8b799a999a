/*
 * The names that a process's service can have. The last that it has is its service_name, and
 * selections go by all of them: a program cannot leave an exclusion by what it calls itself.
 */
#pragma once

#include "daemon/labels/rules.h"

/* What they are made from. Each of the two names may be NULL. */
struct service_sources {
	struct facts facts;    /* with FACT_BASE_SERVICE */
	const char *chosen;    /* by its user: a script, a link or a rootless container */
	const char *published; /* by the process itself */
};

/* Each is what the rules make of one name, from the base service on; or a name that a rule has
 * replaced, but for the base service. */
struct service_names {
	char *items[2 * SERVICE_SOURCES];
	size_t count;
};

/* The facts with the last name as FACT_SERVICE, and the others as its aliases. */
struct facts service_facts(const struct service_sources *sources);

void service_names_make(const struct rules *rules, const struct label_vector *fixed,
			const struct service_sources *sources,
			const struct command_matches *command, struct service_names *ret);
void service_names_deinit(struct service_names *names);

/* @names may be NULL. */
bool service_names_match(const struct service_names *names, const struct string_vector *globs);

/* The facts about a process that rules can match and templates can expand. */
#pragma once

#include "base/vector.h"

enum fact {
	FACT_SERVICE,
	FACT_COMM,
	FACT_EXE,
	FACT_UNIT,
	FACT_INSTANCE,
	FACT_CGROUP,
	FACT_CONTAINER_ID,
	FACT_CONTAINER,
	FACT_IMAGE,
	FACT_NAMESPACE,
	FACT_POD,
	FACT_HOST,
	FACT_BASE_SERVICE,
	FACT_CONTAINER_UID,
	FACT_COUNT,
};

#define FACT_NAMES                                                                           \
	"service", "comm", "exe", "unit", "instance", "cgroup", "container_id", "container", \
		"image", "namespace", "pod", "host", "base_service", "container_uid"

/* The base service, the name that its user has chosen, and the name that it has published. */
#define SERVICE_SOURCES 3

/* A value may be NULL. */
struct facts {
	const char *values[FACT_COUNT];
	const char *service_aliases[SERVICE_SOURCES]; /* match-service fits each of these too */
};

/* Ignores case, and takes - for _. Returns FACT_COUNT if none has this name. */
enum fact fact_by_name(const char *name, size_t length);

/* Whether any of @globs fits the value. Returns false if there is no value. */
bool fact_matches(enum fact fact, const char *value, const struct string_vector *globs);

/* Whether each brace of @template is around the name of a fact. */
bool template_is_valid(const char *template);

/* Returns the text, to be freed; or NULL if a fact that it needs is missing. */
char *template_expand(const char *template, const struct facts *facts);

#include "daemon/labels/service_names.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

/* The facts as they would be if the process had only its first @count sources of a name. */
static struct facts facts_up_to(const struct service_sources *sources, size_t count)
{
	const char *const names[SERVICE_SOURCES] = { sources->facts.values[FACT_BASE_SERVICE],
						     sources->chosen, sources->published };
	struct facts facts = sources->facts;

	for (size_t i = 0; i < count; i++) {
		facts.service_aliases[i] = names[i];
		facts.values[FACT_SERVICE] = names[i] ?: facts.values[FACT_SERVICE];
	}
	return facts;
}

struct facts service_facts(const struct service_sources *sources)
{
	return facts_up_to(sources, SERVICE_SOURCES);
}

void service_names_make(const struct rules *rules, const struct label_vector *fixed,
			const struct service_sources *sources,
			const struct command_matches *command, struct service_names *ret)
{
	*ret = (struct service_names){};
	for (size_t i = 0; i < SERVICE_SOURCES; i++) {
		_cleanup_(labelling_deinit) struct labelling labelling = {};
		struct facts facts = facts_up_to(sources, i + 1);

		if (i && !facts.service_aliases[i])
			continue;
		labelling_make(rules, fixed, facts, command, &labelling);
		if (labelling.service)
			ret->items[ret->count++] = xstrdup(labelling.service);
		if (i && !text_equal(labelling.service ?: "", facts.service_aliases[i]))
			ret->items[ret->count++] = xstrdup(facts.service_aliases[i]);
	}
}

void service_names_deinit(struct service_names *names)
{
	while (names->count)
		free(names->items[--names->count]);
}

bool service_names_match(const struct service_names *names, const struct string_vector *globs)
{
	for (size_t i = 0; names && i < names->count; i++)
		if (fact_matches(FACT_SERVICE, names->items[i], globs))
			return true;
	return false;
}

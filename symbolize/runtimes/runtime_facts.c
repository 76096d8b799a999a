#include "symbolize/runtimes/runtime_facts.h"

#define RUNTIME_NAMES(kind, name, title) [RUNTIME_##kind] = { #name, (title) },

static const struct {
	const char *name;
	const char *title;
} names[RUNTIME_KINDS] = { RUNTIMES(RUNTIME_NAMES) };

bool runtime_facts_check(struct runtime_facts *facts)
{
	facts->version[sizeof(facts->version) - 1] = 0;
	if (facts->runtime.kind >= RUNTIME_KINDS || facts->range_count > MAX_ROLE_RANGES ||
	    (facts->is_known && !facts->runtime.kind))
		return false;
	for (uint32_t i = 0; i < facts->range_count; i++)
		if (facts->ranges[i].role != ROLE_LOOP && facts->ranges[i].role != ROLE_CALL)
			return false;
	return true;
}

enum code_role runtime_facts_role(const struct runtime_facts *facts, uint64_t offset)
{
	for (uint32_t i = 0; i < facts->range_count; i++)
		if (offset >= facts->ranges[i].start && offset < facts->ranges[i].end)
			return facts->ranges[i].role;
	return ROLE_OWN;
}

const char *runtime_name(enum runtime_kind kind)
{
	return names[kind].name;
}

const char *runtime_title(enum runtime_kind kind)
{
	return names[kind].title;
}

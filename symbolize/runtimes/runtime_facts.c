#include "symbolize/runtimes/runtime_facts.h"

#include <fnmatch.h>

#include "base/text.h"

#define RUNTIME_NAMES(kind, name, title, file, rest) \
	[RUNTIME_##kind] = { #name, (title), (file), (rest) },

static const struct {
	const char *name;
	const char *title;
	const char *file;
	const char *rest;
} names[RUNTIME_KINDS] = { RUNTIMES(RUNTIME_NAMES) };

bool runtime_facts_check(struct runtime_facts *facts)
{
	facts->version[sizeof(facts->version) - 1] = 0;
	if (facts->runtime.kind >= RUNTIME_KINDS || facts->range_count > MAX_ROLE_RANGES ||
	    (facts->is_known && !facts->runtime.kind))
		return false;
	for (uint32_t i = 0; i < facts->range_count; i++)
		if (facts->ranges[i].role != ROLE_LOOP && facts->ranges[i].role != ROLE_CALL &&
		    facts->ranges[i].role != ROLE_COLLECTOR &&
		    facts->ranges[i].role != ROLE_REENTRY)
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

const char *runtime_file_stem(enum runtime_kind kind)
{
	return names[kind].file;
}

enum runtime_kind runtime_by_file_name(const char *path)
{
	const char *name = text_base_name(path);

	for (uint32_t kind = RUNTIME_NONE + 1; kind < RUNTIME_KINDS; kind++) {
		const char *rest = text_after(text_after(name, "lib") ?: name, names[kind].file);

		if (rest && fnmatch(names[kind].rest, rest, FNM_EXTMATCH) == 0)
			return kind;
	}
	return RUNTIME_NONE;
}

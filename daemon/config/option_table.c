#include "daemon/config/option_table.h"

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/config/option_parsers.h"
#include "daemon/config/options.h"

/* KEY names a selection option, whose parser is pointed at the kind's own selection. */
static const char *parse_kind_selection(struct options *options, void *field, const char *text)
{
	char *value = options_own(options, xstrdup(text)), *key = strsep(&value, "=");
	size_t kind = (struct selection *)field - options->kind_selections;
	const struct option_entry *entry = option_table;

	while (entry->name && strcasecmp(entry->name, key) != 0)
		entry++;
	if (!value || !(entry->flags & FOR_SELECTION) || !entry->value)
		return "give KEY=VALUE, with a KEY of pid, tid, comm, exe, service, unit, pod, container or cgroup";
	buffer_printf(&options->kind_texts[kind], "%s=%s\n", entry->name, value);
	return entry->parse(options,
			    (char *)field + entry->offset - offsetof(struct options, selection),
			    value);
}

#define PARSE(parser) .parse = (parser)
#define PARSE_INTO(parser, field) PARSE(parser), .offset = offsetof(struct options, field)
#include "daemon/config/option_list.h"

const struct option_entry *option_by_name(const char *name)
{
	for (const struct option_entry *entry = option_table; entry->name; entry++)
		if (text_equal(entry->name, name))
			return entry;
	return NULL;
}

const struct setting *settings_find(const struct settings *settings, const char *name)
{
	for (size_t i = settings->count; i--;)
		if (text_equal(settings->items[i].entry->name, name))
			return &settings->items[i];
	return NULL;
}

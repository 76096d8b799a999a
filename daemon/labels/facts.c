#include "daemon/labels/facts.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "bpf/abi/abi.h"
#include "proto/profile/labels.h"

enum fact fact_by_name(const char *name, size_t length)
{
	static const char *const names[FACT_COUNT] = { FACT_NAMES };
	_cleanup_(freep) char *copy = xasprintf("%.*s", (int)length, name);
	const char *wanted = text_trim(copy);
	enum fact fact = 0;

	for (char *dash = copy; (dash = strchr(dash, '-'));)
		*dash = '_';
	while (fact < FACT_COUNT && strcasecmp(wanted, names[fact]) != 0)
		fact++;
	return fact;
}

static bool glob_matches(enum fact fact, const char *value, const char *glob)
{
	_cleanup_(freep) char *service = fact == FACT_UNIT ? xasprintf("%s.service", glob) : NULL;

	/* systemd spells odd characters with backslashes. */
	if (fact == FACT_UNIT || fact == FACT_CGROUP)
		return !fnmatch(glob, value, FNM_NOESCAPE) ||
		       (service && !fnmatch(service, value, FNM_NOESCAPE));
	/* The kernel cuts a name to 15 bytes, and users type it whole. */
	if (fact == FACT_COMM && strlen(value) == COMM_SIZE - 1 && text_after(glob, value))
		return true;
	return !fnmatch(glob, value, 0) ||
	       (fact == FACT_EXE && !fnmatch(glob, text_base_name(value), 0));
}

bool fact_matches(enum fact fact, const char *value, const struct string_vector *globs)
{
	vector_foreach(glob, globs)
		if (value && glob_matches(fact, value, *glob))
			return true;
	return false;
}

/* Takes the {NAME} that *@template starts with. */
static enum fact placeholder_parse(const char **template)
{
	const char *name = *template + 1;
	size_t length = strcspn(name, "}");

	if (**template != '{' || !name[length])
		return FACT_COUNT;
	*template = name + length + 1;
	return fact_by_name(name, length);
}

bool template_is_valid(const char *template)
{
	while ((template = strpbrk(template, "{}")))
		if (placeholder_parse(&template) == FACT_COUNT)
			return false;
	return true;
}

char *template_expand(const char *template, const struct facts *facts)
{
	_cleanup_(vector_freep) struct buffer text = {};
	struct buffer inert = {};

	for (const char *brace; (brace = strchr(template, '{')); template = brace) {
		enum fact fact;
		const char *value;

		buffer_append(&text, template, brace - template);
		fact = placeholder_parse(&brace);
		value = fact < FACT_COUNT ? facts->values[fact] : NULL;
		if (!value || !*value)
			return NULL;
		buffer_append_string(&text, fact == FACT_EXE ? text_base_name(value) : value);
	}
	buffer_append_string(&text, template);
	text_append_inert(&inert, buffer_string(&text), MAX_LABEL_VALUE);
	return buffer_string(&inert);
}

#include "daemon/common/json.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define MAX_TEXT 4096

json_t *json_inert(const char *text)
{
	_cleanup_(vector_freep) struct buffer inert = {};

	if (!text)
		return json_null();
	text_append_inert(&inert, text, MAX_TEXT);
	return json_string(buffer_string(&inert));
}

json_t *json_at(const json_t *object, const char *path)
{
	_cleanup_(freep) char *copy = xstrdup(path);
	char *rest = copy;

	for (const char *key; (key = strsep(&rest, "."));)
		object = json_object_get(object, key);
	return (json_t *)object;
}

const char *json_text_at(const json_t *object, const char *path)
{
	return json_string_value(json_at(object, path)) ?: "";
}

double json_number_at(const json_t *object, const char *path)
{
	return json_number_value(json_at(object, path));
}

void json_print(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(14));
	putchar('\n');
}

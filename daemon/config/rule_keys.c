#include "daemon/config/rule_keys.h"

#include "base/text.h"
#include "daemon/config/ini.h"

#define MAX_VALUES 64

#define BAD_TEMPLATE \
	"braces must hold one of service, base_service, comm, exe, unit, instance, cgroup, container, container_id, container_uid, image, namespace, pod and host"

static const char *const keys[] = {
	"service",
	"label",
	"rename",
	"match-cmdline",
	"match-service",
	"match-comm",
	"match-exe",
	"match-unit",
	"match-instance",
	"match-cgroup",
	"match-container",
	"match-container-id",
	"match-image",
	"match-namespace",
	"match-pod",
	"match-host",
	"match-base-service",
	"match-container-uid",
};

bool rule_has_key(const char *key)
{
	return string_vector_has(&(struct string_vector){ .items = (const char **)keys,
							  .count = ARRAY_SIZE(keys),
							  .capacity = 0 },
				 key);
}

void rule_suggest_key(struct suggestion *suggestion)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		suggestion_consider(suggestion, keys[i]);
}

static const char *key_check(const char *key)
{
	if (text_equal(key, SERVICE_KEY))
		return "give the service with service = TEMPLATE";
	return label_is_per_thread(key) ?
		       "rules do not change pid, tid, comm and thread_name; copy one with label = KEY={comm}" :
		       NULL;
}

static const char *label_parse(struct rule *rule, char *key)
{
	const char *template = ini_split_pair(&key);

	if (!template || !*template || !label_name_is_valid(key))
		return "give KEY=TEMPLATE, with a KEY of letters, digits and _ that starts with a letter";
	vector_push(&rule->labels, (struct label){ key, template });
	return template_is_valid(template) ? key_check(key) : BAD_TEMPLATE;
}

static const char *rename_parse(struct rule *rule, char *old)
{
	const char *new = ini_split_pair(&old);

	if (!new || !label_name_is_valid(old) || !label_name_is_valid(new))
		return "give OLD=NEW, two names of letters, digits and _";
	vector_push(&rule->renames, (struct label){ old, new });
	return key_check(old) ?: key_check(new);
}

const char *rule_parse_key(struct rule *rule, const char *key, char *value)
{
	const char *name = text_after(key, "match-");
	struct string_vector *globs;
	enum fact fact;

	if (!value || !*value)
		return "it must not be empty";
	if (rule->labels.count + rule->renames.count >= MAX_VALUES)
		return "a rule may have at most 64 labels and renames";
	if (text_equal(key, "service")) {
		if (rule->service)
			return "this rule has a service already; start another with [rule NAME]";
		rule->service = value;
		return template_is_valid(value) ? NULL : BAD_TEMPLATE;
	}
	if (!name)
		return text_equal(key, "label") ? label_parse(rule, value) :
						  rename_parse(rule, value);
	fact = fact_by_name(name, strlen(name));
	globs = fact < FACT_COUNT ? &rule->globs[fact] : &rule->command_globs;
	vector_push(globs, value);
	return globs->count > MAX_VALUES ? "a rule may have at most 64 patterns of one kind" : NULL;
}

bool rule_does_nothing(const struct rule *rule)
{
	return !rule->service && !rule->labels.count && !rule->renames.count;
}

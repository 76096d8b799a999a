#include "daemon/labels/rules.h"

#include "base/cleanup.h"

struct rule_list {
	VECTOR_FIELDS(const struct rule *);
};

void rules_deinit(struct rules *rules)
{
	vector_foreach(rule, rules) {
		for (size_t fact = 0; fact < FACT_COUNT; fact++)
			vector_free(&rule->globs[fact]);
		vector_free(&rule->command_globs);
		vector_free(&rule->labels);
		vector_free(&rule->renames);
	}
	vector_free(rules);
}

bool rules_need_commands(const struct rules *rules)
{
	vector_foreach(rule, rules)
		if (rule->command_globs.count)
			return true;
	return false;
}

bool rules_name_services(const struct rules *rules)
{
	vector_foreach(rule, rules)
		if (rule->service)
			return true;
	return false;
}

struct command_matches rules_match_command(const struct rules *rules, const char *command)
{
	struct command_matches matches = {};

	for (size_t i = 0; i < rules->count; i++)
		if (fact_matches(FACT_COUNT, command, &rules->items[i].command_globs))
			matches.bits[i / 64] |= 1UL << i % 64;
	return matches;
}

void rules_list_keys(const struct rules *rules, struct string_vector *keys)
{
	vector_foreach(rule, rules)
		vector_foreach(label, &rule->labels)
			if (!string_vector_has(keys, label->key))
				vector_push(keys, label->key);
	vector_foreach(rule, rules)
		vector_foreach(rename, &rule->renames)
			if (string_vector_has(keys, rename->key) &&
			    !string_vector_has(keys, rename->value))
				vector_push(keys, rename->value);
}

static bool alias_matches(const struct facts *facts, const struct string_vector *globs)
{
	for (size_t i = 0; i < SERVICE_SOURCES; i++)
		if (fact_matches(FACT_SERVICE, facts->service_aliases[i], globs))
			return true;
	return false;
}

static bool rule_matches(const struct rule *rule, const struct facts *facts, bool command_matched)
{
	for (enum fact fact = 0; fact < FACT_COUNT; fact++)
		if (rule->globs[fact].count &&
		    !fact_matches(fact, facts->values[fact], &rule->globs[fact]) &&
		    !(fact == FACT_SERVICE && alias_matches(facts, &rule->globs[fact])))
			return false;
	return command_matched || !rule->command_globs.count;
}

static const char *expand(struct labelling *labelling, const char *template,
			  const struct facts *facts)
{
	char *text = template_expand(template, facts);

	if (text)
		vector_push(&labelling->owned, text);
	return text;
}

static void label_offer(struct labelling *labelling, const char *key, const char *value)
{
	if (!label_vector_find(&labelling->labels, key))
		label_vector_set(&labelling->labels, key, value);
}

static void renames_apply(const struct rule *rule, struct label_vector *labels)
{
	vector_foreach(rename, &rule->renames) {
		const char *value = label_vector_find(labels, rename->key);

		if (!value)
			continue;
		label_vector_set(labels, rename->key, NULL);
		label_vector_set(labels, rename->value, value);
	}
}

/* For each key the first value wins: a rule's, then a fixed label, then a discovered one. */
void labelling_make(const struct rules *rules, const struct label_vector *fixed, struct facts facts,
		    const struct command_matches *command, struct labelling *ret)
{
	static _Atomic uint64_t serials;
	_cleanup_(vector_freep) struct rule_list matching = {};

	ret->serial = ++serials;
	facts.values[FACT_HOST] = label_vector_find(fixed, "host");
	for (size_t i = 0; i < rules->count; i++)
		if (rule_matches(&rules->items[i], &facts, command->bits[i / 64] >> i % 64 & 1))
			vector_push(&matching, &rules->items[i]);
	vector_foreach(rule, &matching)
		if (!ret->service && (*rule)->service)
			ret->service = expand(ret, (*rule)->service, &facts);
	label_offer(ret, SERVICE_KEY, ret->service);
	ret->service = facts.values[FACT_SERVICE] = ret->service ?: facts.values[FACT_SERVICE];

	vector_foreach(rule, &matching)
		vector_foreach(label, &(*rule)->labels)
			label_offer(ret, label->key, expand(ret, label->value, &facts));
	vector_foreach(label, fixed)
		label_offer(ret, label->key, label->value);
	label_offer(ret, SERVICE_KEY, ret->service);
	label_offer(ret, UNIT_KEY, facts.values[FACT_UNIT]);
	label_offer(ret, "container_id", facts.values[FACT_CONTAINER_ID]);
	label_offer(ret, "namespace", facts.values[FACT_NAMESPACE]);
	label_offer(ret, "pod", facts.values[FACT_POD]);
	label_offer(ret, "container", facts.values[FACT_CONTAINER]);
	label_offer(ret, "container_uid", facts.values[FACT_CONTAINER_UID]);
	vector_foreach(rule, &matching)
		renames_apply(*rule, &ret->labels);
}

void labelling_deinit(struct labelling *labelling)
{
	vector_foreach(text, &labelling->owned)
		free(*text);
	vector_free(&labelling->owned);
	vector_free(&labelling->labels);
	labelling->service = NULL;
}

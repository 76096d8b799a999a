/* The keys of a [rule] section. */
#pragma once

#include "daemon/config/spelling.h"
#include "daemon/labels/rules.h"

bool rule_has_key(const char *key);
void rule_suggest_key(struct suggestion *suggestion);

/* @value is split in place, and @rule points into it. Returns NULL, or what to give instead. */
const char *rule_parse_key(struct rule *rule, const char *key, char *value);

bool rule_does_nothing(const struct rule *rule);

/* The keys of a [rule] section. */
#pragma once

#include "daemon/config/spelling.h"
#include "daemon/labels/rules.h"

bool rule_has_key(const char *key);
void rule_offer_keys(struct guess *guess);

/* The rule points into @value, which is cut up. Returns NULL, or what it should have been. */
const char *rule_take(struct rule *rule, const char *key, char *value);

bool rule_does_nothing(const struct rule *rule);

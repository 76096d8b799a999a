#include "proto/profile/labels.h"

#include <ctype.h>

#include "base/text.h"

const char *label_vector_find(const struct label_vector *labels, const char *key)
{
	vector_foreach(label, labels)
		if (text_equal(label->key, key))
			return label->value;
	return NULL;
}

void label_vector_set(struct label_vector *labels, const char *key, const char *value)
{
	for (size_t i = 0; i < labels->count; i++) {
		if (!text_equal(labels->items[i].key, key))
			continue;
		labels->items[i].value = value;
		if (!value)
			vector_remove(labels, i, 1);
		return;
	}
	if (value)
		vector_push(labels, (struct label){ key, value });
}

bool label_name_is_valid(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '_')
			return false;
	return *text && strlen(text) <= MAX_LABEL_NAME && !isdigit((unsigned char)*text) &&
	       !text_after(text, "__");
}

static char byte_mend(char byte)
{
	return (char)(!byte || isalnum((unsigned char)byte) ? byte : '_');
}

bool label_names_match(const char *a, const char *b)
{
	for (; *a && byte_mend(*a) == byte_mend(*b); a++)
		b++;
	return !*a && !*b;
}

bool label_is_per_thread(const char *key)
{
	return text_equal(key, "pid") || text_equal(key, "tid") || text_equal(key, "comm") ||
	       text_equal(key, "thread_name");
}

bool unit_is_anonymous(const char *unit)
{
	const char *id = text_after(unit, "run-");

	/* systemd-run makes run-uBUSNAME, run-rRANDOM and run-pPID-iINODE. */
	return id && *id && strchr("urp", *id) && strpbrk(id, "0123456789") &&
	       text_equal(id + 1 + strspn(id + 1, "0123456789abcdef-i"), ".service");
}

/* A socket unit numbers its connections, as in sshd@7-10.0.0.1:22-10.0.0.2:50312.service. */
static bool unit_is_per_connection(const char *unit)
{
	const char *instance = strchr(unit, '@');
	size_t digits = instance ? strspn(++instance, "0123456789") : 0;

	return digits && instance[digits] == '-' && strchr(instance + digits + 1, '-');
}

bool label_is_transient(const struct label *label)
{
	return text_equal(label->key, UNIT_KEY) &&
	       (text_ends_with(label->value, ".scope") || unit_is_anonymous(label->value) ||
		unit_is_per_connection(label->value));
}

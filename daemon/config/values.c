#include "daemon/config/values.h"

#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/macros.h"

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Sums of such values cannot overflow: in nanoseconds it is 36 years. */
#define MAX_VALUE (1UL << 60)

struct unit {
	const char *name;
	uint64_t factor;
};

/* Reads a decimal number and one of @units, whose last has no name, and adds their product. */
static bool quantity_add(const char **text, const struct unit *units, uint64_t *sum)
{
	size_t whole = strspn(*text, DIGITS);
	size_t fraction = (*text)[whole] == '.' ? strspn(*text + whole + 1, DIGITS) : 0;
	const char *name = *text + whole + (fraction ? fraction + 1 : 0);
	size_t length = strspn(name, LETTERS);
	unsigned __int128 value = 0, divisor = 1;

	if (!whole || whole > 19 || fraction > 9)
		return false;
	for (const char *digit = *text; digit < name; digit++)
		if (*digit != '.')
			value = 10 * value + (*digit - '0');
	while (fraction--)
		divisor *= 10;
	for (; units->name; units++) {
		if (strlen(units->name) != length || strncasecmp(name, units->name, length) != 0)
			continue;
		if (value / divisor > MAX_VALUE / units->factor)
			return false;
		*sum += (uint64_t)(value * units->factor / divisor);
		*text = name + length;
		return *sum <= MAX_VALUE && (length || !**text);
	}
	return false;
}

bool value_to_duration(const char *text, uint64_t *ret)
{
	static const struct unit units[] = {
		/* clang-format off */
		{ "ms", MILLISECOND },
		{ "", SECOND }, { "s", SECOND }, { "sec", SECOND }, { "second", SECOND }, { "seconds", SECOND },
		{ "m", MINUTE }, { "min", MINUTE }, { "mins", MINUTE }, { "minute", MINUTE }, { "minutes", MINUTE },
		{ "h", HOUR }, { "hour", HOUR }, { "hours", HOUR },
		{ "d", 24 * HOUR }, { "day", 24 * HOUR }, { "days", 24 * HOUR },
		{},
		/* clang-format on */
	};
	uint64_t sum = 0;

	do {
		if (!quantity_add(&text, units, &sum))
			return false;
	} while (*text);
	*ret = sum;
	return true;
}

bool value_to_size(const char *text, uint64_t *ret)
{
	static const struct unit units[] = {
		{ "", 1 },	{ "B", 1 },    { "K", KIB },   { "KB", KIB },
		{ "KiB", KIB }, { "M", MIB },  { "MB", MIB },  { "MiB", MIB },
		{ "G", GIB },	{ "GB", GIB }, { "GiB", GIB }, {},
	};
	uint64_t sum = 0;

	if (!quantity_add(&text, units, &sum) || *text)
		return false;
	*ret = sum;
	return true;
}

bool value_to_bool(const char *text, bool *ret)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(text, words[i]) == 0) {
			*ret = i % 2;
			return true;
		}
	}
	return false;
}

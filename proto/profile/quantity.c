#include "proto/profile/quantity.h"

#include <strings.h>

#include "base/clock.h"
#include "base/text.h"

#define DATE_LENGTH strlen("2000-01-01 ")

uint64_t unit_nanoseconds(const char *unit)
{
	static const struct {
		const char *names[3];
		uint64_t nanoseconds;
	} units[] = {
		{ { "nanoseconds", "nanosecond", "ns" }, 1 },
		{ { "microseconds", "microsecond", "us" }, 1000 },
		{ { "milliseconds", "millisecond", "ms" }, MILLISECOND },
		{ { "seconds", "second", "s" }, SECOND },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++)
		for (size_t j = 0; j < ARRAY_SIZE(units[i].names); j++)
			if (strcasecmp(unit, units[i].names[j]) == 0)
				return units[i].nanoseconds;
	return 0;
}

struct scale scale_choose(const char *unit, uint64_t largest)
{
	static const struct scale times[] = {
		{ .divisor = 1e13, .suffix = "s", .decimals = 1 },
		{ .divisor = 1e9, .suffix = "s", .decimals = 3 },
		{ .divisor = 1e6, .suffix = "ms", .decimals = 2 },
		{ .divisor = 1e3, .suffix = "us", .decimals = 2 },
		{ .divisor = 1, .suffix = "ns", .decimals = 0 },
	};
	static const struct scale sizes[] = {
		{ .divisor = 100 * GIB, .suffix = "GiB", .decimals = 2 },
		{ .divisor = 10 * MIB, .suffix = "MiB", .decimals = 2 },
		{ .divisor = 10 * KIB, .suffix = "KiB", .decimals = 2 },
		{ .divisor = 1, .suffix = "B", .decimals = 0 },
	};
	double nanoseconds = (double)unit_nanoseconds(unit);
	const struct scale *from = nanoseconds ? times : sizes;

	if (!nanoseconds && !text_equal(unit, "bytes"))
		return (struct scale){ .divisor = 1, .suffix = "", .decimals = 0 };
	/* In the tables, the divisor is the least value for which the row is chosen. */
	while (from->divisor > 1 && (double)largest * (nanoseconds ?: 1) < from->divisor)
		from++;
	return (struct scale){ .divisor = nanoseconds ? MIN(from->divisor, 1e9) / nanoseconds :
							(double)(GIB >> 10 * (from - sizes)),
			       .suffix = from->suffix,
			       .decimals = from->decimals };
}

struct phrase scale_format(struct scale scale, int64_t value, bool with_plus)
{
	const char *plus = with_plus && value > 0 ? "+" : "";
	struct phrase phrase;

	if (!value || (scale.divisor == 1 && !scale.decimals))
		snprintf(phrase.text, sizeof(phrase.text), "%s%ld%s", plus, value,
			 value ? scale.suffix : "");
	else
		snprintf(phrase.text, sizeof(phrase.text), "%s%.*f%s", plus, scale.decimals,
			 (double)value / scale.divisor, scale.suffix);
	return phrase;
}

struct phrase share_format(int64_t part, uint64_t whole, bool with_plus)
{
	return share_format_rounded(part, whole, with_plus, 1);
}

struct phrase share_format_rounded(int64_t part, uint64_t whole, bool with_plus, int decimals)
{
	struct phrase phrase = { "-" };

	if (whole)
		snprintf(phrase.text, sizeof(phrase.text), "%s%.*f%%",
			 with_plus && part > 0 ? "+" : "", decimals,
			 100.0 * (double)part / (double)whole);
	return phrase;
}

static struct phrase local_format(uint64_t time, bool with_zone)
{
	time_t seconds = (time_t)(time / SECOND);
	struct phrase phrase = {};
	struct tm local;

	if (localtime_r(&seconds, &local))
		strftime(phrase.text, sizeof(phrase.text), with_zone ? "%F %T %Z" : "%F %T",
			 &local);
	return phrase;
}

struct phrase date_format(uint64_t time)
{
	return local_format(time, true);
}

struct phrase dates_format(uint64_t start, uint64_t end)
{
	struct phrase first = local_format(start, false), last = local_format(end, true), both;
	bool is_one_day = strncmp(first.text, last.text, DATE_LENGTH) == 0;

	snprintf(both.text, sizeof(both.text), "%.24s to %.35s", first.text,
		 last.text + (is_one_day ? DATE_LENGTH : 0));
	return both;
}

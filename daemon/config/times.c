#include "daemon/config/times.h"

#include <ctype.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/config/values.h"

/* The year 2200 */
#define LATEST_SECONDS 7258118400

struct parsed_time {
	struct tm parts;
	uint64_t fraction;
	bool has_zone;
	long offset; /* east of UTC, in seconds */
};

static const char *fraction_read(const char *text, uint64_t *ret)
{
	if (*text != '.' || !isdigit((unsigned char)text[1]))
		return text;
	text++;
	for (uint64_t unit = SECOND / 10; isdigit((unsigned char)*text); unit /= 10)
		*ret += unit * (*text++ - '0');
	return text;
}

/* Reads 3am or 3:30 pm. */
static const char *twelve_hours_read(const char *text, struct tm *ret)
{
	struct tm parts = *ret;
	const char *rest = strptime(text, "%I:%M %p", &parts);

	if (!rest) {
		parts.tm_min = 0;
		rest = strptime(text, "%I %p", &parts);
	}
	if (rest)
		*ret = parts;
	return rest;
}

/* All of @text must be such a time, or HH:MM[:SS[.FRACTION]], with or without a zone. */
static bool clock_parse(const char *text, struct parsed_time *time)
{
	const char *rest =
		twelve_hours_read(text, &time->parts) ?: strptime(text, "%H:%M", &time->parts);
	struct tm zone = {};

	if (rest && *rest == ':' && (rest = strptime(rest, ":%S", &time->parts)))
		rest = fraction_read(rest, &time->fraction);
	if (!rest || !*rest)
		return rest;
	rest += strspn(rest, " ");
	time->has_zone = true;
	if (strcasecmp(rest, "UTC") == 0 || strcasecmp(rest, "Z") == 0)
		return true;
	rest = strptime(rest, "%z", &zone);
	time->offset = zone.tm_gmtoff;
	return rest && !*rest;
}

/* Returns false for a day that its month lacks, unless @days moves it. */
static bool parsed_time_resolve(struct parsed_time time, int days, uint64_t *ret)
{
	int day = time.parts.tm_mday += days;
	time_t seconds;

	time.parts.tm_isdst = -1;
	seconds = time.has_zone ? timegm(&time.parts) - time.offset : mktime(&time.parts);
	if (seconds <= 0 || seconds > LATEST_SECONDS || (!days && time.parts.tm_mday != day))
		return false;
	*ret = seconds * SECOND + time.fraction;
	return true;
}

static bool date_parse(const char *text, uint64_t *ret)
{
	struct parsed_time time = {};
	const char *rest = strptime(text, "%Y-%m-%d", &time.parts);

	if (!rest || (*rest && (!strchr(" Tt", *rest) || !clock_parse(rest + 1, &time))))
		return false;
	return parsed_time_resolve(time, 0, ret);
}

static bool time_of_day_parse(const char *text, uint64_t now, uint64_t after, uint64_t *ret)
{
	time_t seconds = (time_t)((after ?: now) / SECOND);
	struct parsed_time time = {};
	int direction = after ? 1 : -1;

	localtime_r(&seconds, &time.parts);
	time.parts.tm_sec = 0;
	if (!clock_parse(text, &time))
		return false;
	/* In another zone, today may be another day. */
	for (int days = -2 * direction; days != 3 * direction; days += direction)
		if (parsed_time_resolve(time, days, ret) && (after ? *ret > after : *ret <= now))
			return true;
	return false;
}

/* Alone, "today" and "yesterday" are the day's start. */
static bool named_day_parse(const char *text, uint64_t now, uint64_t *ret)
{
	time_t seconds = (time_t)(now / SECOND);
	size_t length = strcspn(text, " ");
	bool is_today = length == strlen("today") && !strncasecmp(text, "today", length);
	struct parsed_time time = {};

	if (!is_today &&
	    (length != strlen("yesterday") || strncasecmp(text, "yesterday", length) != 0))
		return false;
	localtime_r(&seconds, &time.parts);
	time.parts.tm_hour = time.parts.tm_min = time.parts.tm_sec = 0;
	return (!text[length] || clock_parse(text + length + 1, &time)) &&
	       parsed_time_resolve(time, is_today ? 0 : -1, ret);
}

/* Makes "1 hour 10 minutes" into "1hour10minutes". Two numbers stay apart, and so are refused. */
static void spaces_drop(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++)
		if (*in != ' ' ||
		    (isdigit((uint8_t)in[1]) && out > text && isdigit((uint8_t)out[-1])))
			*out++ = *in;
	*out = 0;
}

static bool epoch_parse(const char *text, uint64_t *ret)
{
	char *rest;
	uint64_t seconds = strtoull(text, &rest, 10);

	*ret = seconds * SECOND;
	return isdigit((unsigned char)*text) && seconds && seconds <= LATEST_SECONDS &&
	       !*fraction_read(rest, ret);
}

bool time_parse(const char *text, uint64_t now, uint64_t after, uint64_t *ret)
{
	_cleanup_(freep) char *copy = xstrdup(text);
	char *word = text_trim(copy);
	uint64_t age = 0;

	if (*word == '@')
		return epoch_parse(word + 1, ret);
	if (date_parse(word, ret) || named_day_parse(word, now, ret) ||
	    time_of_day_parse(word, now, after, ret))
		return true;
	if (text_ends_with(word, " ago"))
		word[strlen(word) - strlen(" ago")] = 0;
	spaces_drop(word);
	if (strcasecmp(word, "now") != 0 && !value_to_duration(word + (*word == '-'), &age))
		return false;
	*ret = now - MIN(age, now - 1);
	return true;
}

struct time_range time_range_parse(const char *since, const char *until, uint64_t now)
{
	struct time_range range = { 0, NEVER };

	if (since)
		time_parse(since, now, 0, &range.since);
	if (until)
		time_parse(until, now, range.since, &range.until);
	return range;
}

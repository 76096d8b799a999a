/* inih cuts lines at 200 bytes and knows no quotes, so a URL or a glob could be misread. */
#include "daemon/config/ini.h"

#include <ctype.h>

#include "base/cleanup.h"
#include "base/text.h"

#define NO_BREAK_SPACE "\u00a0"

static const char *const quotes[][2] = {
	{ "\"", "\"" }, { "'", "'" }, { "\u201c", "\u201d" }, { "\u2018", "\u2019" }
};

/* The quote that closes the one that @text starts with, or NULL. */
static const char *quote_closer(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(quotes); i++)
		if (text_after(text, quotes[i][0]))
			return quotes[i][1];
	return NULL;
}

char *ini_unquote(char *text)
{
	const char *closer = quote_closer(text);
	size_t size = closer ? strlen(closer) : 0;

	if (!closer || strlen(text) < 2 * size || !text_ends_with(text, closer))
		return text;
	text[strlen(text) - size] = 0;
	return text + size;
}

char *ini_split_pair(char **text)
{
	char *value = *text;

	*text = ini_unquote(text_trim(strsep(&value, "=")));
	return value ? ini_unquote(text_trim(value)) : NULL;
}

/* A comment starts a line or follows a space. A quote opens only where a value may start. */
static const char *comment_cut(char *line, struct ini_line *ret)
{
	bool may_open = true;

	for (char *at = line; *at; at++) {
		const char *closer = may_open ? quote_closer(at) : NULL;

		if (closer) {
			at = strstr(at + strlen(closer), closer);
			if (!at)
				return "a quote is not closed; close it, or put the value in the other kind of quotes";
			at += strlen(closer) - 1;
			if (!strchr("=:#;", at[1 + strspn(at + 1, " ")]))
				return "text follows a closing quote; give one value on each line, and quote all of it";
			ret->is_quoted = true;
		} else if ((*at == '#' || *at == ';') && (at == line || at[-1] == ' ')) {
			*at = 0;
			ret->has_comment = true;
			return NULL;
		}
		may_open = *at == '=' || *at == ':' || (may_open && *at == ' ');
	}
	return NULL;
}

static void spaces_unify(char *line)
{
	char *out = line;

	for (const char *in = line; *in; in++) {
		bool is_wide = text_after(in, NO_BREAK_SPACE);

		in += is_wide;
		*out++ = (char)(is_wide || *in == '\t' ? ' ' : *in);
	}
	*out = 0;
}

static char *key_normalize(char *key)
{
	char *out = key;

	for (const char *in = key; *in; in++) {
		if (!strchr(" _-", *in))
			*out++ = (char)tolower((unsigned char)*in);
		else if (out > key && out[-1] != '-')
			*out++ = '-';
	}
	*out = 0;
	return key;
}

static const char *line_parse(char *text, struct ini_line *line)
{
	_cleanup_(vector_freep) struct buffer inert = {};
	const char *error;

	spaces_unify(text);
	error = comment_cut(text = text_trim(text), line);
	text = text_trim(text);
	text_append_inert(&inert, text, SIZE_MAX);
	if (error || !*text)
		return error;
	if (!text_equal(buffer_string(&inert), text))
		return "it has a control character, or is not UTF-8; save the file as UTF-8";
	if (*text != '[') {
		line->key = key_normalize(ini_unquote(text_trim(strsep(&text, "=:"))));
		line->value = text ? ini_unquote(text_trim(text)) : NULL;
		return NULL;
	}
	if (!text_ends_with(text, "]"))
		return "a section must end with ]";
	text[strlen(text) - 1] = 0;
	line->section = text_trim(text + 1);
	return NULL;
}

const char *ini_parse(struct buffer *bytes, struct ini_lines *ret, unsigned int *bad_line)
{
	_cleanup_(vector_freep) struct buffer converted = {};
	const char *first_error = NULL;
	unsigned int number = 0;
	bool has_zero;
	char *rest;

	if (text_from_utf16(bytes, &converted)) {
		bytes->count = 0;
		buffer_append(bytes, converted.items, converted.count);
	}
	rest = buffer_string(bytes);
	has_zero = strlen(rest) < bytes->count;
	while (rest) {
		const char *end = rest + strcspn(rest, "\r\n"), *error;
		bool is_crlf = text_after(end, "\r\n");
		struct ini_line line = { .number = ++number };
		char *text = strsep(&rest, "\r\n");

		rest = is_crlf ? rest + 1 : rest;
		error = !rest && has_zero ? "it has a zero byte; save the file as UTF-8" :
					    line_parse(text, &line);
		if (error && !first_error) {
			first_error = error;
			*bad_line = number;
		}
		if (line.section || line.key)
			vector_push(ret, line);
	}
	return first_error;
}

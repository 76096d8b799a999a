#include "base/pattern.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

/* regcomp() writes repetitions out, and takes memory by the square of the result. */
#define MAX_REPEATED 1000
#define MAX_GROUP_DEPTH 32

static bool has_escape(const char *text, const char *letters)
{
	for (; (text = strchr(text, '\\')) && text[1]; text += 2)
		if (strchr(letters, text[1]))
			return true;
	return false;
}

/* Returns the ] that closes the list at @text, or else its last character. */
static const char *list_skip(const char *text)
{
	text += 1 + (text[1] == '^');
	for (text += *text == ']'; *text && *text != ']'; text++)
		if (*text == '[' && text[1] && strchr(":=.", text[1]))
			text = strchr(text, ']') ?: text;
	return *text ? text : text - 1;
}

/* How many copies {N}, {N,}, {,M} or {N,M} makes. */
static size_t copies_count(const char *brace)
{
	char *rest;
	size_t least = strtoul(brace + 1, &rest, 10);
	size_t most = *rest == ',' ? strtoul(rest + 1, NULL, 10) : least;

	return MIN(MAX(least, most), MAX_REPEATED) + (*rest == ',' && !most);
}

static bool is_too_large(const char *text)
{
	size_t starts[MAX_GROUP_DEPTH], depth = 0, atoms = 0, last = 0, repeated = 0;

	for (; *text && repeated < MAX_REPEATED; text++) {
		size_t added = 1;

		if (*text == '(' && depth == MAX_GROUP_DEPTH)
			return true;
		if (*text == '(') {
			starts[depth++] = atoms;
		} else if (*text == ')' && depth) {
			last = atoms + 1 - starts[--depth];
		} else if (strchr("{+*?", *text)) {
			size_t copies = *text == '{' ? copies_count(text) : 1 + (*text == '+');

			added += last * (MAX(copies, 1) - 1);
			repeated += added;
			last += added;
			text = *text == '{' ? strchr(text, '}') ?: text : text;
		} else {
			text = *text == '[' ? list_skip(text) : text + (*text == '\\' && text[1]);
			last = 1;
		}
		atoms += added;
	}
	return repeated >= MAX_REPEATED;
}

const char *pattern_compile(const char *text, regex_t **ret)
{
	_cleanup_(freep) regex_t *pattern = NEW(regex_t);
	const char *caseless = text_after(text, "(?i)");

	if (strlen(text) > PATTERN_MAX_SIZE)
		return "it may have at most 4096 bytes";
	/* POSIX would take \d for the letter, and glibc can recurse without end on \1. */
	if (has_escape(text, "dD"))
		return "write [0-9] for a digit";
	if (has_escape(text, "123456789"))
		return "leave out the back-reference";
	if (is_too_large(text))
		return "it repeats or nests too much; write + or * in place of {N,M}";
	if (regcomp(pattern, caseless ?: text, REG_EXTENDED | (caseless ? REG_ICASE : 0)))
		return "give a POSIX extended regular expression, such as 'nginx|php.*'";
	*ret = TAKE_PTR(pattern);
	return NULL;
}

void pattern_destroy(regex_t *pattern)
{
	if (pattern)
		regfree(pattern);
	free(pattern);
}

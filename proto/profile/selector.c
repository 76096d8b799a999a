#include "proto/profile/selector.h"

#include "base/alloc.h"
#include "base/text.h"

#define MAX_TERM_SIZE 4096

static char *quotes_drop(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
		return text;
	text[length - 1] = 0;
	return text + 1;
}

static bool has_escape(const char *pattern, const char *letters)
{
	for (; (pattern = strchr(pattern, '\\')) && pattern[1]; pattern += 2)
		if (strchr(letters, pattern[1]))
			return true;
	return false;
}

static const char *pattern_compile(struct selector_term *term)
{
	_cleanup_(freep) regex_t *pattern = NEW(regex_t);

	/* POSIX would take \d for the letter, and glibc can recurse without end on \1. */
	if (has_escape(term->value, "dD"))
		return "write [0-9] for a digit";
	if (has_escape(term->value, "123456789"))
		return "leave out the back-reference";
	if (regcomp(pattern, term->value, REG_EXTENDED))
		return "give a POSIX extended regular expression, such as 'comm=~nginx|php.*'";
	term->pattern = TAKE_PTR(pattern);
	return NULL;
}

const char *selector_add(struct selector *selector, const char *text)
{
	_cleanup_(freep) char *key = xstrdup(text + strspn(text, " "));
	char *sign = key + strcspn(key, "=!");
	struct selector_term term = { .is_negated = *sign == '!' };
	bool is_pattern = *sign && sign[1] == '~';
	const char *error;

	if (strlen(text) > MAX_TERM_SIZE || selector->count == SELECTOR_MAX_TERMS)
		return "there may be at most 32 terms of 4096 bytes";
	if (sign == key || !*sign || (term.is_negated && !is_pattern && sign[1] != '='))
		return "give KEY=VALUE, KEY!=VALUE, KEY=~REGEX or KEY!~REGEX";
	term.value = quotes_drop(text_trim(sign + 1 + (is_pattern || sign[1] == '=')));
	*sign = 0;
	text_trim(key);
	error = is_pattern ? pattern_compile(&term) : NULL;
	if (error)
		return error;
	term.key = TAKE_PTR(key);
	vector_push(selector, term);
	return NULL;
}

void selector_deinit(struct selector *selector)
{
	vector_foreach(term, selector) {
		if (term->pattern)
			regfree(term->pattern);
		free(term->pattern);
		free(term->key);
	}
	vector_free(selector);
}

static bool text_matches(const struct selector_term *term, const char *text)
{
	regmatch_t match;

	if (!term->pattern)
		return text_equal(text, term->value);
	/* POSIX finds the longest of the leftmost matches. */
	return regexec(term->pattern, text, 1, &match, 0) == 0 && !match.rm_so &&
	       !text[match.rm_eo];
}

/* In other profilers' files, a key may come more than once. */
static bool term_matches(const struct selector_term *term, const struct profile *profile,
			 const struct profile_sample *sample)
{
	bool has_key = false;

	for (size_t i = 0; i < sample->label_count; i++) {
		const struct profile_label *label = &sample->labels[i];
		char digits[24];

		if (!text_equal(profile_string(profile, label->key), term->key))
			continue;
		has_key = true;
		snprintf(digits, sizeof(digits), "%ld", label->number);
		/* pprof cannot tell the number 0 from an empty text. */
		if ((!label->text && text_matches(term, digits)) ||
		    ((label->text || !label->number) &&
		     text_matches(term, profile_string(profile, label->text))))
			return true;
	}
	return !has_key && text_matches(term, "");
}

bool selector_matches(const struct selector *selector, const struct profile *profile,
		      const struct profile_sample *sample)
{
	vector_foreach(term, selector)
		if (term_matches(term, profile, sample) == term->is_negated)
			return false;
	return true;
}

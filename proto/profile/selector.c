#include "proto/profile/selector.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/pattern.h"
#include "base/text.h"
#include "proto/profile/labels.h"

#define MAX_TERM_SIZE 4096
#define SHORT_CONTAINER_ID 12

static char *quotes_drop(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
		return text;
	text[length - 1] = 0;
	return text + 1;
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
	error = is_pattern ? pattern_compile(term.value, &term.pattern) : NULL;
	if (error)
		return error;
	term.key = TAKE_PTR(key);
	vector_push(selector, term);
	return NULL;
}

void selector_deinit(struct selector *selector)
{
	vector_foreach(term, selector) {
		pattern_destroy(term->pattern);
		free(term->key);
	}
	vector_free(selector);
	vector_free(&selector->choices);
}

bool selector_uses(const struct selector *selector, const char *key)
{
	vector_foreach(term, selector)
		if (text_equal(term->key, key))
			return true;
	vector_foreach(choice, &selector->choices)
		if (text_equal(choice->key, key) ||
		    (text_equal(choice->key, "pod") && text_equal(key, "namespace")) ||
		    (text_equal(choice->key, "container") && text_equal(key, "container_id")))
			return true;
	return false;
}

void selector_describe(const struct selector *selector, struct buffer *out)
{
	vector_foreach(choice, &selector->choices)
		buffer_printf(out, ", %s%s=%s", choice->key, choice->is_excluded ? "!" : "",
			      choice->glob);
	vector_foreach(term, selector)
		buffer_printf(out, ", %s%s%s", term->key,
			      term->pattern    ? term->is_negated ? "!~" : "=~" :
			      term->is_negated ? "!=" :
						 "=",
			      term->value);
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

/* A unit needs no .service, a pod may have its namespace, and a container may go by its id. */
static bool choice_matches(const struct selector_choice *choice, const struct profile *profile,
			   const struct profile_sample *sample)
{
	_cleanup_(vector_freep) struct buffer value = {};

	if (text_equal(choice->key, "container") && strlen(choice->glob) >= SHORT_CONTAINER_ID &&
	    text_after(profile_label_text(profile, sample, "container_id"), choice->glob))
		return true;
	if (text_equal(choice->key, "pod") && strchr(choice->glob, '/'))
		buffer_printf(&value, "%s/", profile_label_text(profile, sample, "namespace"));
	if (!profile_label_format(profile, sample, choice->key, &value))
		return false;
	if (!fnmatch(choice->glob, buffer_string(&value), 0) ||
	    text_equal(choice->glob, buffer_string(&value)))
		return true;
	if (!text_equal(choice->key, UNIT_KEY) ||
	    !text_ends_with(buffer_string(&value), ".service"))
		return false;
	value.count -= strlen(".service");
	return !fnmatch(choice->glob, buffer_string(&value), 0);
}

bool selector_matches(const struct selector *selector, const struct profile *profile,
		      const struct profile_sample *sample)
{
	bool has_wish = false, is_wanted = false;

	vector_foreach(choice, &selector->choices) {
		bool fits = choice_matches(choice, profile, sample);

		if (fits && choice->is_excluded)
			return false;
		has_wish |= !choice->is_excluded;
		is_wanted |= fits;
	}
	if (has_wish && !is_wanted)
		return false;
	vector_foreach(term, selector)
		if (term_matches(term, profile, sample) == term->is_negated)
			return false;
	return true;
}

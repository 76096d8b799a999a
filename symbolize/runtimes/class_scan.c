#include "symbolize/runtimes/class_scan.h"

#include "base/text.h"

/* Tokens that are no punctuators. Any other value counts as ")", after which a slash divides. */
#define TOKEN_PROPERTY 'v'
#define TOKEN_WORD 'k'

/* A bracket has its closing character in the low byte. Above that is 1 more than a name's offset.
 */
#define BRACKET_BITS 8
#define TEMPLATE_BRACKET '`'

static bool is_space(uint32_t character)
{
	return character <= ' ' || character == 0xa0 || character == 0xfeff ||
	       character_ends_line(character);
}

static bool is_in_word(uint32_t character)
{
	return (character | 0x20) - 'a' < 26 || character - '0' < 10 || character == '_' ||
	       character == '$' || character == '#' || (character >= 0x80 && !is_space(character));
}

static bool word_is(const struct scan_word *word, const char *text)
{
	uint32_t length = 0;

	while (text[length] && length < word->length &&
	       word->characters[length] == (uint8_t)text[length])
		length++;
	return !text[length] && length == word->length;
}

static bool word_precedes_value(const struct scan_word *word)
{
	static const char *const keywords[] = { "return", "typeof", "case",	 "in",	  "of",
						"else",	  "do",	    "void",	 "throw", "yield",
						"await",  "delete", "instanceof" };

	for (size_t i = 0; i < ARRAY_SIZE(keywords); i++)
		if (word_is(word, keywords[i]))
			return true;
	return false;
}

/* A class without a name of its own has that of what it is assigned to. */
static void word_end(struct class_scan *scan)
{
	bool is_property = scan->token == '.';

	if (scan->head == HEAD_BEGUN) {
		scan->head = HEAD_NAMED;
		if (!word_is(&scan->word, "extends"))
			scan->class_name = scan->word;
	} else if (!scan->head && !is_property && word_is(&scan->word, "class")) {
		scan->head = HEAD_BEGUN;
		scan->head_depth = scan->brackets.count;
		if (!scan->is_assigned)
			scan->class_name.length = 0;
	}
	scan->is_assigned = false;
	scan->token = is_property ? TOKEN_PROPERTY : TOKEN_WORD;
}

/* Returns 1 more than the offset of the name, or 0. */
static uint32_t class_name_add(struct class_scan *scan)
{
	const struct scan_word *name = &scan->class_name;
	uint32_t offset = scan->names.count;

	if (!name->length || name->length >= MAX_CLASS_NAME_LENGTH ||
	    offset > MAX_CLASS_NAMES_SIZE || word_is(name, "exports"))
		return 0;
	for (uint32_t i = 0; i < name->length; i++)
		text_append_point(&scan->names, name->characters[i]);
	vector_push(&scan->names, 0);
	return offset + 1;
}

static void bracket_open(struct class_scan *scan, uint32_t closing, uint32_t position)
{
	uint32_t owner = scan->brackets.count ? *vector_last(&scan->brackets) >> BRACKET_BITS : 0;
	uint32_t name = 0;

	if (closing == ')' && owner && scan->members.count < MAX_CLASS_MEMBERS)
		vector_push(&scan->members,
			    (struct class_member){ .position = position, .name = owner - 1 });
	if (closing == '}' && scan->head && scan->head_depth == scan->brackets.count) {
		name = class_name_add(scan);
		scan->head = HEAD_NONE;
	}
	if (scan->brackets.count < MAX_BRACKET_DEPTH)
		vector_push(&scan->brackets, name << BRACKET_BITS | closing);
	else
		scan->has_failed = true;
}

static void bracket_close(struct class_scan *scan, uint32_t character)
{
	uint8_t closing = scan->brackets.count ? scan->brackets.items[--scan->brackets.count] : 0;

	if (closing == TEMPLATE_BRACKET && character == '}')
		scan->place = IN_TEMPLATE;
	else if (closing != character)
		scan->has_failed = true;
	if (scan->brackets.count < scan->head_depth)
		scan->head = HEAD_NONE;
}

static void punctuator_take(struct class_scan *scan, uint32_t character, uint32_t position)
{
	bool is_postfix = (character == '+' || character == '-') && scan->previous == character;

	/* A property may be called "class" too. */
	if ((scan->head == HEAD_BEGUN && character != '{') ||
	    (character == ';' && scan->head_depth == scan->brackets.count))
		scan->head = HEAD_NONE;
	scan->is_assigned = character == '=' && !scan->head &&
			    (scan->token == TOKEN_PROPERTY || scan->token == TOKEN_WORD);
	if (scan->is_assigned)
		scan->class_name = scan->word;
	scan->token = character == ')' || character == ']' || is_postfix ? ')' : character;
	if (character == '(' || character == '[' || character == '{')
		bracket_open(scan, character == '(' ? ')' : character + 2, position);
	else if (character == ')' || character == ']' || character == '}')
		bracket_close(scan, character);
	else if (character == '"' || character == '\'' || character == '`')
		scan->place = character == '`' ? IN_TEMPLATE : IN_STRING;
	scan->quote = character;
}

static void code_take(struct class_scan *scan, uint32_t character, uint32_t position)
{
	scan->place = IN_CODE;
	if (is_in_word(character)) {
		scan->place = IN_WORD;
		scan->word.length = 1;
		scan->word.characters[0] = character;
	} else if (character == '/') {
		scan->place = AFTER_SLASH;
	} else if (character == '!' && position == 1 && scan->previous == '#') {
		scan->place = IN_LINE_COMMENT;
	} else if (!is_space(character)) {
		punctuator_take(scan, character, position);
	}
}

/* In a string, a template or a pattern. Only a template can go on past the end of a line. */
static void text_take(struct class_scan *scan, uint32_t character)
{
	enum scan_place place = scan->place;
	uint32_t end = place == IN_STRING   ? scan->quote :
		       place == IN_TEMPLATE ? '`' :
		       place == IN_PATTERN  ? '/' :
					      0;

	if (place == IN_TEMPLATE && character == '{' && scan->previous == '$') {
		bracket_open(scan, TEMPLATE_BRACKET, 0);
		scan->place = IN_CODE;
		scan->token = '{';
	} else if ((end && character == end) ||
		   (place != IN_TEMPLATE && character == '\n' && scan->previous != '\r')) {
		scan->place = IN_CODE;
		scan->token = ')';
	} else if (place == IN_PATTERN && character == '[') {
		scan->place = IN_PATTERN_SET;
	} else if (place == IN_PATTERN_SET && character == ']') {
		scan->place = IN_PATTERN;
	}
}

static void slash_follow(struct class_scan *scan, uint32_t character, uint32_t position)
{
	if (character == '/' || character == '*') {
		scan->place = character == '/' ? IN_LINE_COMMENT : IN_BLOCK_COMMENT;
	} else if (scan->token == TOKEN_PROPERTY || scan->token == ')' ||
		   (scan->token == TOKEN_WORD && !word_precedes_value(&scan->word))) {
		scan->token = '/';
		code_take(scan, character, position);
	} else {
		scan->place = IN_PATTERN;
		text_take(scan, character);
	}
}

void class_scan_add(struct class_scan *scan, uint32_t character, uint32_t position)
{
	enum scan_place place = scan->place;
	bool is_escaped = place >= IN_STRING && scan->previous == '\\';

	if (place == IN_WORD && is_in_word(character)) {
		if (scan->word.length < MAX_CLASS_NAME_LENGTH)
			scan->word.characters[scan->word.length++] = character;
	} else if (place == IN_WORD || place == IN_CODE) {
		if (place == IN_WORD)
			word_end(scan);
		code_take(scan, character, position);
	} else if (place == AFTER_SLASH) {
		slash_follow(scan, character, position);
	} else if (place == IN_LINE_COMMENT ?
			   character_ends_line(character) :
			   place == IN_BLOCK_COMMENT && character == '/' && scan->previous == '*') {
		scan->place = IN_CODE;
	} else if (place >= IN_STRING && !is_escaped) {
		text_take(scan, character);
	}
	scan->previous =
		(is_escaped && character != '\r') || (place == AFTER_SLASH && character == '*') ?
			0 :
			character;
}

bool class_scan_is_sound(const struct class_scan *scan)
{
	return !scan->has_failed && !scan->brackets.count && scan->place < IN_BLOCK_COMMENT;
}

void class_scan_deinit(struct class_scan *scan)
{
	vector_free(&scan->brackets);
	vector_free(&scan->members);
	vector_free(&scan->names);
}

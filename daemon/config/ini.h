/* Reads INI text, however an editor or a person has laid it out. */
#pragma once

#include "base/vector.h"

/* A section has only @section. A key without an equals sign has no @value. */
struct ini_line {
	unsigned int number;
	char *section;
	char *key; /* in lower case, with - between its words */
	char *value;
	bool is_quoted; /* in whole or in part */
	bool has_comment;
};

struct ini_lines {
	VECTOR_FIELDS(struct ini_line);
};

/*
 * Splits @bytes in place, and the lines point into them. A line that is not valid is left out.
 * Returns NULL, or what is wrong with the first such line, whose number is *@bad_line.
 */
const char *ini_parse(struct buffer *bytes, struct ini_lines *ret, unsigned int *bad_line);

/* Cuts off the quotes around a value, if it has them. */
char *ini_unquote(char *text);

/* Splits KEY=VALUE in place, without spaces or quotes. Returns the value, or NULL. */
char *ini_split_pair(char **text);

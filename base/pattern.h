/* Users' regular expressions, within limits that keep regcomp() small and quick. */
#pragma once

#include <regex.h>

#define PATTERN_MAX_SIZE 4096

/* Compiles a POSIX extended expression, which may begin with (?i). Returns NULL, or the fix. */
const char *pattern_compile(const char *text, regex_t **ret);
void pattern_destroy(regex_t *pattern);

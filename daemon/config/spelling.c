#include "daemon/config/spelling.h"

#include <string.h>

#include "base/macros.h"

#define LONGEST_WORD 40

/* The number of letters to add, drop, change or swap. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t a_length = strnlen(a, LONGEST_WORD), b_length = strnlen(b, LONGEST_WORD);
	size_t costs[LONGEST_WORD + 1][LONGEST_WORD + 1] = {};

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			size_t cost = i + j;

			if (i && j) {
				cost = MIN(costs[i - 1][j], costs[i][j - 1]) + 1;
				cost = MIN(cost, costs[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			}
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost = MIN(cost, costs[i - 2][j - 2] + 1);
			costs[i][j] = cost;
		}
	}
	return costs[a_length][b_length];
}

/* A part of a word, such as "password" or "token", is nearly as close as one typo. */
void suggestion_consider(struct suggestion *suggestion, const char *word)
{
	size_t distance = 16 * edit_distance(suggestion->typed, word);

	if (strstr(word, suggestion->typed) || strstr(suggestion->typed, word))
		distance = MIN(distance, 16 + distance / 16);
	if (!suggestion->best || distance < suggestion->distance)
		*suggestion = (struct suggestion){ .typed = suggestion->typed,
						   .best = word,
						   .distance = distance };
}

bool suggestion_is_close(const struct suggestion *suggestion)
{
	size_t length = strlen(suggestion->typed);

	return suggestion->best && length > 2 && suggestion->distance < (length > 5 ? 33 : 32);
}

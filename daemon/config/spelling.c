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

/* A part of a word, such as "password" or "token", is nearly as good as a slip. */
void guess_offer(struct guess *guess, const char *word)
{
	size_t distance = 16 * edit_distance(guess->typed, word);

	if (strstr(word, guess->typed) || strstr(guess->typed, word))
		distance = MIN(distance, 16 + distance / 16);
	if (!guess->best || distance < guess->distance)
		*guess = (struct guess){ guess->typed, word, distance };
}

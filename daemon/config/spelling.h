/* Finds the known word that is nearest to a misspelt one, for "did you mean". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct suggestion {
	const char *typed;
	const char *best; /* NULL until a word has been offered */
	size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);

/* Whether the best word is a typo or two away, so that it is likely meant. */
bool suggestion_is_close(const struct suggestion *suggestion);

/* Finds the word that someone meant. */
#pragma once

#include <stddef.h>

struct guess {
	const char *typed;
	const char *best; /* NULL until a word has been offered */
	size_t distance;
};

void guess_offer(struct guess *guess, const char *word);

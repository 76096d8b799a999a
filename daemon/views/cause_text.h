/* A cause in words. */
#pragma once

#include "daemon/views/causes.h"

#define MAX_CAUSE_CLAUSES 6

/* Such as "parse (json/decoder.py:353),", "from load (shop/orders.py:12)". Each is inert. */
struct cause_text {
	char *clauses[MAX_CAUSE_CLAUSES];
	size_t count;
};

struct cause_text cause_text_make(const struct cause *cause);
void cause_text_deinit(struct cause_text *text);

/* The tables at one place in a profile: the top, a label's value or a function. */
#pragma once

#include "daemon/views/sheet.h"
#include "proto/profile/filter.h"

#define MAX_PAGE_TABLES (MAX_RANKED_LABELS + 1)

/* Names a row across updates. It owns its strings, which are NULL for no row. */
struct row_id {
	const char *key; /* the label, or NULL for a function; borrowed */
	char *name;
	char *file; /* of a function; else "" */
};

struct table {
	VECTOR_FIELDS(struct rank); /* their strings are the ranking's */
	const struct ranks *source;
	const char *title; /* or NULL for the label's own */
	enum columns columns;
};

/* What the user has asked for. */
struct page_settings {
	const struct filter *filter;
	struct view view;	   /* its keys, order, rows and terminal */
	const struct row_id *path; /* the rows that were entered, from the top */
	size_t depth;
	const char *search;
};

struct page {
	struct profile *profile; /* the part that the path and the filter leave; NULL if empty */
	struct sheet sheet;
	const struct rank *function; /* whose callers and callees it has, or NULL */
	struct table tables[MAX_PAGE_TABLES];
	size_t table_count;
};

/* @page starts zeroed, and stays so if @profile is NULL. Deinitializing zeroes it again. */
void page_init(struct page *page, const struct profile *profile,
	       const struct page_settings *settings);
void page_deinit(struct page *page);

/* A copy of @profile with what fits @filter and @selector, by function. NULL on an overflow. */
struct profile *profile_narrow(const struct profile *profile, const struct filter *filter,
			       const struct selector *selector);

struct row_id row_id_make(const struct table *table, size_t row);
void row_id_deinit(struct row_id *id);

/* Returns the number of the row, or SIZE_MAX. */
size_t table_find(const struct table *table, const struct row_id *id);

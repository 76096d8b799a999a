/* Makes the one profile that a report shows, of files or of the history. */
#pragma once

#include "daemon/store/history.h"
#include "daemon/views/oom.h"
#include "proto/profile/filter.h"

/* Files, or else a range of the history. */
struct query_source {
	struct string_vector files; /* "-" is standard input */
	struct time_range range;
};

struct query {
	struct query_source main;
	struct query_source base; /* absent if it has neither files nor range.until */
	struct selector selector;
	struct filter filter;
	struct string_vector keys; /* the labels to group by */
	const char *sample_type;   /* or NULL */
	enum kind kind;		   /* of the history's windows */
	bool normalizes;
	size_t memory_limit;
};

enum query_failure {
	QUERY_FAILED = 1,
	QUERY_IS_WRONG,
	QUERY_IS_EMPTY,
	QUERY_IS_TOO_LARGE,
};

struct query_result {
	struct profile *profile;
	char *title;
	char *base_title; /* or NULL */
	uint64_t base_time, base_end, base_duration;
	double base_scale; /* what normalizing has multiplied the base by; 0 if it is left to the
			      format */
	struct oom_leads oom_leads;
	VECTOR(char *) warnings;
	char *why; /* the cause and the fix of a failure */
};

static inline bool query_has_base(const struct query *query)
{
	return query->base.files.count || query->base.range.until;
}

static inline bool query_reads_history(const struct query *query)
{
	return !query->main.files.count || (query_has_base(query) && !query->base.files.count);
}

/* Returns 0 or a query_failure. @folder is the history, if that is read. @result starts zeroed. */
int query_run(const struct query *query, int folder, const struct format *format,
	      struct query_result *result);

/* The same for a @profile that is at hand, as a snapshot's is. It stays unchanged. */
int query_run_on(const struct query *query, const struct profile *profile, const char *title,
		 const struct format *format, struct query_result *result);

/* Sets what @view says about the query. Its texts stay @result's. */
void query_fill_view(const struct query *query, const struct query_result *result,
		     struct view *view);

/* Makes malloc keep freed memory for the next window. Only for a process that just runs a query. */
void query_tune_allocator(void);

void query_deinit(struct query *query);
void query_result_deinit(struct query_result *result);

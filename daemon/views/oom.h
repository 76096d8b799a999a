/* Shows the OOM kills of a profile, for a terminal and as JSON. */
#pragma once

#include "daemon/views/formats.h"
#include "proto/profile/kinds.h"

/* A terminal lists this many kills, and only these get leads. */
#define OOM_USUAL_ROWS 5

/* A window of the history that has a victim's memory by stack. */
struct oom_lead {
	uint64_t time; /* of the kill, by CLOCK_REALTIME */
	uint64_t pid;
	enum kind kind;
	uint64_t since, until;
};

struct oom_leads {
	VECTOR_FIELDS(struct oom_lead);
};

/* Writes a blank line and the list, or nothing if there is no kill. Returns the number of lines. */
size_t oom_write(const struct profile *profile, const struct view *view, FILE *out);

/* Writes an array of all kills. docs/oom.md lists the fields. */
void oom_write_json(const struct profile *profile, const struct view *view, FILE *out);

/* Writes what web/kills.js shows. */
void oom_write_page_data(const struct profile *profile, const struct view *view, FILE *out);

/* The formats in which a profile can be written. Write errors show in ferror(). */
#pragma once

#include <regex.h>

#include "daemon/views/terminal.h"
#include "proto/profile/merge.h"

/* How a profile is to be shown. Formats take what applies to them; zero is each default. */
struct view {
	const char *title;
	const char *base_title;
	uint64_t base_time, base_end;	  /* what the base covers, by CLOCK_REALTIME; or 0 */
	bool normalizes;		  /* the format has to do it */
	double base_scale;		  /* what the base has been multiplied by, or 0 */
	const struct string_vector *keys; /* the labels to group by, or NULL */
	const regex_t *focus;		  /* or NULL */
	bool is_of_history;
	bool has_chosen_type; /* --sample-type was given; see view_count_type() */
	struct terminal terminal;

	bool sorts_by_total;
	uint64_t rows;

	const struct string_vector *source_folders;
	uint64_t context; /* the lines to show around one that has samples, plus 1 */

	char *note; /* what the format has to tell the user, or NULL; the caller frees it */
};

enum format_flag {
	FORMAT_IS_BINARY = 1 << 0,
	FORMAT_IS_FOR_BROWSERS = 1 << 1,
	FORMAT_KEEPS_MOMENTS = 1 << 2,
	FORMAT_NEEDS_MOMENTS = 1 << 3,
	FORMAT_SHOWS_DIFFERENCES = 1 << 4,
	FORMAT_READS_SOURCES = 1 << 5,
	FORMAT_NORMALIZES_ITSELF = 1 << 6, /* since the page filters samples further */
	FORMAT_NAMES_CAUSES = 1 << 7,	   /* so a difference needs its lines */
	FORMAT_GROUPS_ITSELF = 1 << 8,	   /* others get a frame for each label to group by */
	FORMAT_SHOWS_LOAD = 1 << 9,	   /* it reads only timestamps, and one label */
	FORMAT_SHOWS_IDS = 1 << 10,	   /* it reads pid and tid too, where those are cheap */
};

#define MAX_EXTENSIONS 4

struct format {
	const char *name;
	/* Generated file names get the first. Each may be followed by .gz. */
	const char *extensions[MAX_EXTENSIONS];
	unsigned int flags;
	enum detail detail;
	const char *const *labels; /* the keys that it reads, up to a NULL; or NULL for all */
	const char *const
		*wall_labels; /* if it reads others of wall time, and lines too; or NULL */
	void (*write)(const struct profile *profile, struct view *view, FILE *out);
	/* Optional. Returns why the profile cannot be written, or NULL. */
	const char *(*refuse)(const struct profile *profile, const struct view *view);
};

/* The last entry has no name. */
extern const struct format formats[];

/* Each returns NULL if none fits. */
const struct format *format_by_name(const char *name);
const struct format *format_by_extension(const char *path);

/* Whether @path ends like a picture, a table or another kind of file that no format makes. */
bool format_is_missing(const char *path);

/* Whether @path asks for gzip that the format's own writer does not apply. */
bool format_wants_gzip(const struct format *format, const char *path);

/* Appends a copy of @text, unless that is NULL, to the view's note. */
void view_add_note(struct view *view, const char *text);

/* The type for a format that shows counts: "samples" if all weigh the same, else the default. */
size_t view_count_type(const struct view *view, const struct profile *profile);

void pprof_write(const struct profile *profile, struct view *view, FILE *out);
void folded_write(const struct profile *profile, struct view *view, FILE *out);
void top_write(const struct profile *profile, struct view *view, FILE *out);
void flamegraph_write(const struct profile *profile, struct view *view, FILE *out);
void firefox_write(const struct profile *profile, struct view *view, FILE *out);
void callers_write(const struct profile *profile, struct view *view, FILE *out);
void timeline_write(const struct profile *profile, struct view *view, FILE *out);
void svg_write(const struct profile *profile, struct view *view, FILE *out);
void json_write(const struct profile *profile, struct view *view, FILE *out);
void annotate_write(const struct profile *profile, struct view *view, FILE *out);

const char *timeline_refuse(const struct profile *profile, const struct view *view);
const char *firefox_refuse(const struct profile *profile, const struct view *view);

/* The first rows of top's tables of processes and functions. */
void top_write_summary(const struct profile *profile, struct terminal terminal, FILE *out);

/* The JSON that a flame graph's page shows. */
void flamegraph_write_data(const struct profile *profile, struct view *view, FILE *out);

/* The page up to its last script, which has to call the viewer; and what follows that script. */
void flamegraph_write_head(FILE *out);
void flamegraph_write_tail(FILE *out);

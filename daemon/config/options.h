/* What the command line and the configuration ask for. */
#pragma once

#include "daemon/config/command_table.h"
#include "daemon/delivery/endpoint.h"
#include "daemon/host/processes/selection.h"
#include "daemon/http/access.h"
#include "daemon/labels/rules.h"
#include "daemon/query/query.h"
#include "proto/profile/kinds.h"
#include "proto/push/series.h"
#include "symbolize/name_list.h"

/* A number that is 0, or a pointer that is NULL, was not given. */
struct options {
	enum mode mode;
	bool help;
	bool version;
	char **command;

	uint64_t duration;
	unsigned int kinds; /* a bit for each */
	uint64_t frequency;
	uint64_t heap_interval;
	uint64_t memory_interval;
	bool no_program_labels;
	struct selection selection;
	struct selection kind_selections[KIND_COUNT]; /* they borrow @selection's exclusions */
	bool all;
	const char *user;
	bool no_kernel;
	double cpu_limit; /* in percent; 0 if none is given, and negative for off */
	uint64_t memory_limit;
	uint64_t helper_memory_limit;
	bool allow_unsafe_kernel;

	bool no_symbolize;
	enum demangling demangling;
	struct string_vector debug_folders;
	struct string_vector debuginfod_urls;
	const char *state_dir;
	uint64_t cache_size;

	const char *output;
	const struct format *format;
	struct view view;
	struct string_vector source_folders;
	bool timestamps;
	struct endpoint endpoint;
	uint64_t interval;
	uint64_t push_max_age;
	const char *hostname;
	struct label_vector labels; /* including "host" */
	struct string_vector series_labels;
	struct rules rules;
	struct string_vector series_keys;   /* all labels that tell series apart */
	struct string_vector reserved_keys; /* series keys that no program may set */
	bool stats;

	uint64_t retention_time;
	uint64_t retention_size;
	const char *listen;
	struct access access;

	struct query query;
	const char *since, *until, *base_since, *base_until;
	double allowed_growth; /* in percent, if @has_gate */
	bool has_gate;

	/* A reload sets this before options_parse(). */
	bool has_main_config; /* the main file has been read, so it must not go missing */

	bool has_state_dir;
	bool json;
	bool config_only;
	struct string_vector config_files;    /* that were read */
	bool has_own_selection;		      /* from the command line */
	uint32_t references;		      /* of options on the heap; see options_unref() */
	struct buffer sampling_text;	      /* equal for options that sample alike */
	struct buffer kind_texts[KIND_COUNT]; /* the same for each kind's own selection */

	char *error; /* the first error, with its fix */
	bool error_is_in_file;
	bool is_from_file; /* the value being parsed comes from a file */
	VECTOR(char *) owned;
};

/* @options starts zeroed. Returns 0, or an exit status with @error set. */
int options_parse(struct options *options, int count, char **arguments);
void options_deinit(struct options *options);

/* Adds a label, or replaces the one with this key. */
void options_set_label(struct options *options, const char *key, const char *value);

/* Has @text freed with the options, and returns it. */
char *options_own(struct options *options, char *text);

/* Records an error, unless there was an earlier one. Returns EXIT_USAGE. */
_printf_(3) int options_refuse(struct options *options, const char *origin, const char *format,
			       ...);

/* The path of a systemd credential, or NULL. Outside a unit, @fallback has them. */
const char *options_find_credential(struct options *options, const char *name,
				    const char *fallback);

static inline bool options_take_kind(const struct options *options, enum kind kind)
{
	return options->kinds & KIND_BIT(kind);
}

/* The only kind of a snapshot or a report. */
static inline enum kind options_first_kind(const struct options *options)
{
	return __builtin_ctz(options->kinds);
}

static inline struct selection *options_selection(struct options *options, enum kind kind)
{
	return selection_is_everything(&options->kind_selections[kind]) ?
		       &options->selection :
		       &options->kind_selections[kind];
}

static inline const char *options_url(const struct options *options)
{
	return options->endpoint.parts[ENDPOINT_URL];
}

static inline struct options *options_ref(struct options *options)
{
	options->references++;
	return options;
}

/* Frees options on the heap with their last reference. @options may be NULL. */
void options_unref(struct options *options);

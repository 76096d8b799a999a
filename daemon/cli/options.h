/* The command line. One table gives the parser and the help. */
#pragma once

#include "daemon/processes/selection.h"
#include "proto/formats.h"
#include "proto/series.h"
#include "symbolize/name_list.h"

enum mode {
	MODE_DAEMON = 1 << 0,
	MODE_SNAPSHOT = 1 << 1,
	MODE_CHECK = 1 << 2,
};

/* A number that is 0, or a pointer that is NULL, was not given. */
struct options {
	enum mode mode;
	bool once;
	bool help;
	bool version;
	char **command;

	uint64_t duration;
	uint64_t frequency;
	struct selection selection;
	bool all;
	const char *user;
	bool no_kernel;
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
	const char *url;
	uint64_t interval;
	uint64_t push_max_age;
	const char *hostname;
	struct label_vector labels; /* with host */
	struct string_vector series_labels;
	bool has_series_labels;
	bool stats;

	VECTOR(char *) owned;
};

/* @options starts zeroed. Returns 0, or logs the mistake and returns an exit status. */
int options_parse(struct options *options, int count, char **arguments);
void options_deinit(struct options *options);

void options_write_help(FILE *out);

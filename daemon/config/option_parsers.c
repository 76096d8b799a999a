#include "daemon/config/option_parsers.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/config/options.h"
#include "daemon/config/times.h"
#include "daemon/config/values.h"
#include "daemon/http/address.h"
#include "symbolize/debug/debug_paths.h"

#define MAX_USER_LABELS 16
#define MAX_SERIES_KEYS 8
#define MAX_DEBUGINFOD_URLS 8
#define MAX_SOURCE_FOLDERS 16
#define MAX_GROUPINGS 4
#define SMALLEST_HELPER_MEMORY (16 * MIB)

/* Not every parser needs all the arguments of option_parser. */
#define PARSER(name)                                                      \
	const char *name(__attribute__((unused)) struct options *options, \
			 __attribute__((unused)) void *field,             \
			 __attribute__((unused)) const char *text)

PARSER(parse_switch)
{
	*(bool *)field = true;
	return !text || value_to_bool(text, field) ? NULL : "give true or false";
}

/* For options such as --config, which are acted on before the others are parsed. */
PARSER(parse_nothing)
{
	return NULL;
}

PARSER(parse_file)
{
	*(const char **)field = options_find_credential(options, text, NULL) ?: text;
	return *text ? NULL : "it must not be empty";
}

PARSER(parse_text)
{
	*(const char **)field = text;
	return *text ? NULL : "it must not be empty";
}

PARSER(parse_text_list)
{
	vector_push((struct string_vector *)field, text);
	return *text ? NULL : "it must not be empty";
}

PARSER(parse_duration)
{
	return value_to_duration(text, field) && *(uint64_t *)field >= MILLISECOND ?
		       NULL :
		       "give a time above zero, such as 500ms, 10s, 5m or 2h";
}

PARSER(parse_interval)
{
	return value_to_duration(text, field) && options->interval >= SECOND / 10 &&
			       options->interval <= 30 * MINUTE ?
		       NULL :
		       "give a time from 100ms to 30m";
}

PARSER(parse_frequency)
{
	return text_to_u64(text, field) && options->frequency ?
		       NULL :
		       "give a whole number of samples per second, such as 97";
}

PARSER(parse_memory_limit)
{
	options->memory_limit = 0;
	return strcasecmp(text, "auto") == 0 ||
			       (value_to_size(text, field) && options->memory_limit) ?
		       NULL :
		       "give auto, or a size such as 256M";
}

PARSER(parse_helper_memory)
{
	return value_to_size(text, field) &&
			       options->helper_memory_limit >= SMALLEST_HELPER_MEMORY ?
		       NULL :
		       "give a size of at least 16M";
}

PARSER(parse_ids)
{
	char *rest = options_own(options, xstrdup(text));
	uint64_t id;

	for (const char *item; (item = strsep(&rest, ","));) {
		if (!text_to_u64(item, &id) || !id || id > INT32_MAX)
			return "give ids such as 1234 or 1234,1240";
		vector_push((struct u32_vector *)field, id);
	}
	return NULL;
}

PARSER(parse_cgroup)
{
	/* At boot, the daemon may start before the cgroup is made. */
	bool may_be_missing =
		options->is_from_file || field == &options->selection.excluded.cgroups;

	return *text && (cgroup_patterns_add(field, text) || may_be_missing) ?
		       NULL :
		       "there is no such cgroup; give its directory, or its path as in /proc/PID/cgroup";
}

PARSER(parse_format)
{
	options->format = format_by_name(text);
	return options->format ?
		       NULL :
		       "give top, callers, timeline, annotate, flamegraph, svg, firefox, json, pprof or folded";
}

PARSER(parse_time)
{
	uint64_t time;

	*(const char **)field = text;
	return time_parse(text, clock_read(CLOCK_REALTIME), 0, &time) ?
		       NULL :
		       "give an age such as 10m, a time such as 03:00 or 'yesterday 3pm', or '2026-01-31 03:00'";
}

PARSER(parse_selector)
{
	return selector_add(field, text);
}

PARSER(parse_filter_pattern)
{
	struct filter *filter = &options->query.filter;

	return filter_set_pattern(filter, (regex_t **)field - filter->patterns, text);
}

PARSER(parse_languages)
{
	char *rest = options_own(options, xstrdup(text));
	const char *error = NULL;

	for (const char *name; !error && (name = strsep(&rest, ","));)
		error = filter_add_language(&options->query.filter, name);
	return error;
}

PARSER(parse_grouping)
{
	struct string_vector *keys = field;

	/* The selection's word for it. */
	vector_push(keys, text_equal(text, "service") ? SERVICE_KEY : text);
	return !*text			   ? "it must not be empty" :
	       keys->count > MAX_GROUPINGS ? "there may be at most 4" :
					     NULL;
}

static bool text_to_percent(const char *text, double *ret)
{
	size_t length = strspn(text, "0123456789.");
	char *rest;

	*ret = strtod(text, &rest);
	return length && rest == text + length && (!*rest || text_equal(rest, "%"));
}

PARSER(parse_percent)
{
	options->has_gate = true;
	return text_to_percent(text, field) ? NULL : "give a percentage, such as 10";
}

PARSER(parse_cpu_limit)
{
	options->cpu_limit = -1;
	return strcasecmp(text, "off") == 0 ||
			       (text_to_percent(text, field) && options->cpu_limit >= 0.1 &&
				options->cpu_limit <= 100) ?
		       NULL :
		       "give off, or a percentage of the machine from 0.1 to 100, such as 0.5";
}

PARSER(parse_sort_order)
{
	*(bool *)field = text_equal(text, "total");
	return *(bool *)field || text_equal(text, "self") ? NULL : "give self or total";
}

PARSER(parse_rows)
{
	*(uint64_t *)field = UINT64_MAX;
	return text_equal(text, "all") || (text_to_u64(text, field) && *(uint64_t *)field) ?
		       NULL :
		       "give a number above zero, or all";
}

PARSER(parse_context)
{
	uint64_t lines = UINT32_MAX;

	if (!text_equal(text, "all") && !text_to_u64(text, &lines))
		return "give a number of lines, or all";
	*(uint64_t *)field = MIN(lines, UINT32_MAX) + 1;
	return NULL;
}

PARSER(parse_source_folder)
{
	char *path = options_own(options, realpath(text, NULL));
	struct stat status;

	if (!path || stat(path, &status) || !S_ISDIR(status.st_mode))
		return "there is no such folder; give the top of the source";
	vector_push(&options->source_folders, path);
	options->view.source_folders = &options->source_folders;
	return options->source_folders.count > MAX_SOURCE_FOLDERS ? "there may be at most 16" :
								    NULL;
}

PARSER(parse_host)
{
	vector_push(&options->access.hosts, text);
	return *text && !strpbrk(text, ":/*, ") ?
		       NULL :
		       "give one name without a port, such as web1.example.com";
}

PARSER(parse_url)
{
	*(const char **)field = text;
	return endpoint_check_url(text, true);
}

PARSER(parse_proxy)
{
	*(const char **)field = text;
	return endpoint_check_proxy(text);
}

PARSER(parse_tenant)
{
	*(const char **)field = text;
	return endpoint_check_tenant(text);
}

PARSER(parse_username)
{
	*(const char **)field = text;
	return *text && !strchr(text, ':') ?
		       NULL :
		       "give the name alone, and the password in --password-file";
}

PARSER(parse_protocol)
{
	const struct protocol *protocol = protocol_by_name(text);

	options->endpoint.protocol = protocol ?: options->endpoint.protocol;
	return protocol ? NULL :
			  "give pyroscope, ingest, otlp, otlp-grpc, parca, parca-grpc or pprof";
}

PARSER(parse_listen)
{
	struct address address;

	options->listen = text;
	return address_parse(text, &address) ?
		       NULL :
		       "give an IP address and a port, such as 127.0.0.1:9474 or [::1]:9474";
}

PARSER(parse_retention_size)
{
	return value_to_size(text, field) && options->retention_size >= 4 * KIB ?
		       NULL :
		       "give a size of at least 4K, such as 1G";
}

PARSER(parse_demangling)
{
	static const char *const names[] = {
		[DEMANGLE_SHORT] = "short", [DEMANGLE_FULL] = "full", [DEMANGLE_NONE] = "none"
	};

	for (options->demangling = 0; options->demangling < ARRAY_SIZE(names);
	     options->demangling++)
		if (strcasecmp(text, names[options->demangling]) == 0)
			return NULL;
	return "give short, full or none";
}

/* The path becomes absolute, since helpers have another working directory. */
PARSER(parse_debug_folder)
{
	char *path = options_own(options, realpath(text, NULL));
	struct stat status;

	/* A folder in the configuration may be on a disk that is mounted later. */
	if (!path && options->is_from_file && *text == '/')
		path = (char *)text;
	else if (!path || stat(path, &status) || !S_ISDIR(status.st_mode))
		return "there is no such folder; make it first";
	vector_push(&options->debug_folders, path);
	return options->debug_folders.count > MAX_DEBUG_FOLDERS ? "there may be at most 16" : NULL;
}

PARSER(parse_debuginfod)
{
	vector_push(&options->debuginfod_urls, text);
	return options->debuginfod_urls.count > MAX_DEBUGINFOD_URLS ?
		       "there may be at most 8" :
		       endpoint_check_url(text, false);
}

PARSER(parse_cache_size)
{
	return value_to_size(text, field) && (!options->cache_size || options->cache_size >= MIB) ?
		       NULL :
		       "give a size of at least 1M, or 0 for no cache";
}

PARSER(parse_label)
{
	char *value = options_own(options, xstrdup(text));
	const char *key = strsep(&value, "=");

	if (!value || !*value || !label_name_is_valid(key))
		return "give KEY=VALUE, with a KEY of letters, digits and _ that starts with a letter";
	if (strlen(value) > MAX_LABEL_VALUE)
		return "a value may have at most 2048 bytes";
	if (label_is_per_thread(key))
		return "every sample has that label already; choose another key";
	options_set_label(options, key, value);
	return options->labels.count > MAX_USER_LABELS ? "there may be at most 16 labels" : NULL;
}

PARSER(parse_series_labels)
{
	char *rest = *text ? options_own(options, xstrdup(text)) : NULL;

	options->series_labels.count = 0;
	for (char *key; (key = strsep(&rest, ","));) {
		/* Backends refuse dots, so OpenTelemetry's http.route becomes http_route. */
		for (char *dot; (dot = strchr(key, '.'));)
			*dot = '_';
		if (!label_name_is_valid(key) || text_equal(key, "pid") || text_equal(key, "tid") ||
		    options->series_labels.count == MAX_SERIES_KEYS)
			return "give up to 8 labels that hold text, such as unit,comm";
		vector_push(&options->series_labels, key);
	}
	return NULL;
}

PARSER(parse_kinds)
{
	char *rest = options_own(options, xstrdup(text));

	options->kinds = 0;
	for (const char *name; (name = strsep(&rest, ","));) {
		if (kind_by_name(name) == KIND_COUNT)
			return "give cpu, wall, heap or memory, or for the daemon a list such as cpu,wall";
		options->kinds |= KIND_BIT(kind_by_name(name));
	}
	return options->mode & (MODE_SNAPSHOT | MODE_TOP | MODE_REPORT) &&
			       __builtin_popcount(options->kinds) > 1 ?
		       "only the daemon takes several kinds; give one" :
		       NULL;
}

PARSER(parse_memory_interval)
{
	return value_to_size(text, field) && options->memory_interval >= 4 * KIB &&
			       options->memory_interval <= 64 * MIB &&
			       __builtin_popcountl(options->memory_interval) == 1 ?
		       NULL :
		       "give a power of two from 4K to 64M, such as 256K";
}

PARSER(parse_heap_interval)
{
	return value_to_size(text, field) && options->heap_interval &&
			       options->heap_interval <= HEAP_MAX_INTERVAL ?
		       NULL :
		       "give a size from 1 byte to 1G, such as 64K";
}

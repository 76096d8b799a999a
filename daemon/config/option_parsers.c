#include "daemon/config/option_parsers.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/config/option_table.h"
#include "daemon/config/times.h"
#include "daemon/config/values.h"
#include "daemon/http/address.h"
#include "symbolize/debug/debug_paths.h"

#define MAX_USER_LABELS 16
#define MAX_SERIES_KEYS 8
#define MAX_DEBUGINFOD_URLS 8
#define MAX_SOURCE_FOLDERS 16
#define SMALLEST_HELPER_MEMORY (16 * MIB)

/* The signature is the table's, and not each function needs all of it. */
#define TAKER(name)                                                       \
	const char *name(__attribute__((unused)) struct options *options, \
			 __attribute__((unused)) void *field,             \
			 __attribute__((unused)) const char *text)

TAKER(take_switch)
{
	*(bool *)field = true;
	return !text || value_to_bool(text, field) ? NULL : "give true or false";
}

/* For those that are acted on before the others are taken. */
TAKER(take_nothing)
{
	return NULL;
}

TAKER(take_file)
{
	*(const char **)field = options_find_credential(options, text, NULL) ?: text;
	return *text ? NULL : "it must not be empty";
}

TAKER(take_text)
{
	*(const char **)field = text;
	return *text ? NULL : "it must not be empty";
}

TAKER(take_glob)
{
	vector_push((struct string_vector *)field, text);
	return *text ? NULL : "it must not be empty";
}

TAKER(take_time)
{
	return value_to_duration(text, field) && *(uint64_t *)field >= MILLISECOND ?
		       NULL :
		       "give a time above zero, such as 500ms, 10s, 5m or 2h";
}

TAKER(take_interval)
{
	return value_to_duration(text, field) && options->interval >= SECOND / 10 &&
			       options->interval <= 30 * MINUTE ?
		       NULL :
		       "give a time from 100ms to 30m";
}

TAKER(take_frequency)
{
	return text_to_u64(text, field) && options->frequency ?
		       NULL :
		       "give a whole number of samples per second, such as 97";
}

TAKER(take_memory_limit)
{
	options->memory_limit = 0;
	return strcasecmp(text, "auto") == 0 ||
			       (value_to_size(text, field) && options->memory_limit) ?
		       NULL :
		       "give auto, or a size such as 256M";
}

TAKER(take_helper_memory)
{
	return value_to_size(text, field) &&
			       options->helper_memory_limit >= SMALLEST_HELPER_MEMORY ?
		       NULL :
		       "give a size of at least 16M";
}

TAKER(take_ids)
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

TAKER(take_cgroup)
{
	/* At boot, the daemon may start before the cgroup is made. */
	bool may_be_missing =
		options->is_from_file || field == &options->selection.excluded.cgroups;

	return *text && (cgroup_patterns_add(field, text) || may_be_missing) ?
		       NULL :
		       "there is no such cgroup; give its directory, or its path as in /proc/PID/cgroup";
}

TAKER(take_format)
{
	options->format = format_by_name(text);
	return options->format ? NULL : "give pprof, folded, flamegraph, firefox, top or annotate";
}

TAKER(take_moment)
{
	uint64_t time;

	*(const char **)field = text;
	return time_parse(text, clock_read(CLOCK_REALTIME), 0, &time) ?
		       NULL :
		       "give an age such as 10m, a time such as 03:00, or '2026-01-31 03:00'";
}

TAKER(take_selector)
{
	return selector_add(field, text);
}

TAKER(take_sorting)
{
	*(bool *)field = text_equal(text, "total");
	return *(bool *)field || text_equal(text, "self") ? NULL : "give self or total";
}

TAKER(take_rows)
{
	*(uint64_t *)field = UINT64_MAX;
	return text_equal(text, "all") || (text_to_u64(text, field) && *(uint64_t *)field) ?
		       NULL :
		       "give a number above zero, or all";
}

TAKER(take_context)
{
	uint64_t lines = UINT32_MAX;

	if (!text_equal(text, "all") && !text_to_u64(text, &lines))
		return "give a number of lines, or all";
	*(uint64_t *)field = MIN(lines, UINT32_MAX) + 1;
	return NULL;
}

TAKER(take_source_folder)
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

TAKER(take_host)
{
	vector_push(&options->access.hosts, text);
	return *text && !strpbrk(text, ":/*, ") ?
		       NULL :
		       "give one name without a port, such as web1.example.com";
}

TAKER(take_url)
{
	*(const char **)field = text;
	return endpoint_check_url(text, true);
}

TAKER(take_proxy)
{
	*(const char **)field = text;
	return endpoint_check_proxy(text);
}

TAKER(take_tenant)
{
	*(const char **)field = text;
	return endpoint_check_tenant(text);
}

TAKER(take_username)
{
	*(const char **)field = text;
	return *text && !strchr(text, ':') ?
		       NULL :
		       "give the name alone, and the password in --password-file";
}

TAKER(take_protocol)
{
	options->endpoint.protocol = protocol_by_name(text);
	return options->endpoint.protocol ? NULL : "give pyroscope, ingest, parca or pprof";
}

TAKER(take_listen)
{
	struct address address;

	options->listen = text;
	return address_parse(text, &address) ?
		       NULL :
		       "give an IP address and a port, such as 127.0.0.1:9474 or [::1]:9474";
}

TAKER(take_retention_size)
{
	return value_to_size(text, field) && options->retention_size >= 4 * KIB ?
		       NULL :
		       "give a size of at least 4K, such as 1G";
}

TAKER(take_demangling)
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

/* Helpers have another working directory. */
TAKER(take_debug_folder)
{
	char *path = options_own(options, realpath(text, NULL));
	struct stat status;

	/* One in a file may be on a disk that is mounted later. */
	if (!path && options->is_from_file && *text == '/')
		path = (char *)text;
	else if (!path || stat(path, &status) || !S_ISDIR(status.st_mode))
		return "there is no such folder; make it first";
	vector_push(&options->debug_folders, path);
	return options->debug_folders.count > MAX_DEBUG_FOLDERS ? "there may be at most 16" : NULL;
}

TAKER(take_debuginfod)
{
	vector_push(&options->debuginfod_urls, text);
	return options->debuginfod_urls.count > MAX_DEBUGINFOD_URLS ?
		       "there may be at most 8" :
		       endpoint_check_url(text, false);
}

TAKER(take_cache_size)
{
	return value_to_size(text, field) && options->cache_size >= MIB ?
		       NULL :
		       "give a size of at least 1M";
}

TAKER(take_label)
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

TAKER(take_series_labels)
{
	char *rest = *text ? options_own(options, xstrdup(text)) : NULL;

	options->has_series_labels = true;
	options->series_labels.count = 0;
	for (char *key; (key = strsep(&rest, ","));) {
		/* As in OpenTelemetry's http.route. */
		for (char *dot; (dot = strchr(key, '.'));)
			*dot = '_';
		if (!label_name_is_valid(key) || text_equal(key, "pid") || text_equal(key, "tid") ||
		    options->series_labels.count == MAX_SERIES_KEYS)
			return "give up to 8 labels that hold text, such as unit,comm";
		vector_push(&options->series_labels, key);
	}
	return NULL;
}

TAKER(take_kinds)
{
	char *rest = options_own(options, xstrdup(text));

	options->kinds = 0;
	for (const char *name; (name = strsep(&rest, ","));) {
		if (kind_by_name(name) == KIND_COUNT)
			return "give cpu, wall or heap, or for the daemon a list such as cpu,wall";
		options->kinds |= KIND_BIT(kind_by_name(name));
	}
	return options->mode & (MODE_SNAPSHOT | MODE_REPORT) &&
			       __builtin_popcount(options->kinds) > 1 ?
		       "only the daemon takes several kinds; give one" :
		       NULL;
}

TAKER(take_heap_interval)
{
	return value_to_size(text, field) && options->heap_interval &&
			       options->heap_interval <= HEAP_MAX_INTERVAL ?
		       NULL :
		       "give a size from 1 byte to 1G, such as 64K";
}

/* The key is one of the options that choose, and is taken into the kind's own selection. */
TAKER(take_kind_choice)
{
	char *value = options_own(options, xstrdup(text)), *key = strsep(&value, "=");
	size_t kind = (struct selection *)field - options->kind_selections;
	const struct option_entry *entry = option_table;

	while (entry->name && strcasecmp(entry->name, key) != 0)
		entry++;
	if (!value || !(entry->flags & FOR_SELECTION) || !entry->value)
		return "give KEY=VALUE, with a KEY of pid, tid, comm, exe, service, unit or cgroup";
	buffer_printf(&options->kind_texts[kind], "%s=%s\n", entry->name, value);
	return entry->take(options,
			   (char *)field + entry->offset - offsetof(struct options, selection),
			   value);
}

#include "daemon/cli/option_table.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/cli/values.h"
#include "daemon/delivery/http.h"
#include "symbolize/debug/debug_paths.h"

#define MAX_USER_LABELS 16
#define MAX_SERIES_KEYS 8
#define MAX_DEBUGINFOD_URLS 8
#define SMALLEST_HELPER_MEMORY (16 * MIB)

char *options_own(struct options *options, char *text)
{
	vector_push(&options->owned, text);
	return text;
}

void options_set_label(struct options *options, const char *key, const char *value)
{
	struct buffer inert = {};

	text_append_inert(&inert, value, MAX_LABEL_VALUE);
	value = options_own(options, buffer_string(&inert));
	vector_foreach(label, &options->labels) {
		if (text_equal(label->key, key)) {
			label->value = value;
			return;
		}
	}
	vector_push(&options->labels, (struct label){ key, value });
}

/* The signature is the table's, and not each function needs all of it. */
#define TAKER(name)                                                              \
	static const char *name(__attribute__((unused)) struct options *options, \
				__attribute__((unused)) void *field,             \
				__attribute__((unused)) const char *text)

TAKER(take_switch)
{
	*(bool *)field = true;
	return NULL;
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
	return text_equal(text, "auto") || (value_to_size(text, field) && options->memory_limit) ?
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
	bool may_be_missing = field == &options->selection.excluded.cgroups;

	return *text && (cgroup_patterns_add(field, text) || may_be_missing) ?
		       NULL :
		       "there is no such cgroup; give its directory, or its path as in /proc/PID/cgroup";
}

TAKER(take_format)
{
	options->format = format_by_name(text);
	return options->format ? NULL : "give pprof, folded or top";
}

TAKER(take_url)
{
	options->url = text;
	return http_check_url(text);
}

TAKER(take_demangling)
{
	static const char *const names[] = {
		[DEMANGLE_SHORT] = "short", [DEMANGLE_FULL] = "full", [DEMANGLE_NONE] = "none"
	};

	for (options->demangling = 0; options->demangling < ARRAY_SIZE(names);
	     options->demangling++)
		if (text_equal(text, names[options->demangling]))
			return NULL;
	return "give short, full or none";
}

/* Helpers have another working directory. */
TAKER(take_debug_folder)
{
	char *path = options_own(options, realpath(text, NULL));
	struct stat status;

	if (!path || stat(path, &status) || !S_ISDIR(status.st_mode))
		return "there is no such folder; make it first";
	vector_push(&options->debug_folders, path);
	return options->debug_folders.count > MAX_DEBUG_FOLDERS ? "there may be at most 16" : NULL;
}

TAKER(take_debuginfod)
{
	vector_push(&options->debuginfod_urls, text);
	return options->debuginfod_urls.count > MAX_DEBUGINFOD_URLS ? "there may be at most 8" :
								      http_check_url(text);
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

	if (!value || !*value || !value_is_label_name(key))
		return "give KEY=VALUE, with a KEY of letters, digits and _ that starts with a letter";
	if (strlen(value) > MAX_LABEL_VALUE)
		return "a value may have at most 2048 bytes";
	if (text_equal(key, "pid") || text_equal(key, "tid") || text_equal(key, "comm") ||
	    text_equal(key, "thread_name"))
		return "every sample has that label already; choose another key";
	options_set_label(options, key, value);
	return options->labels.count > MAX_USER_LABELS ? "there may be at most 16 labels" : NULL;
}

TAKER(take_series_labels)
{
	char *rest = *text ? options_own(options, xstrdup(text)) : NULL;

	options->has_series_labels = true;
	options->series_labels.count = 0;
	for (const char *key; (key = strsep(&rest, ","));) {
		if (!value_is_label_name(key) || text_equal(key, "pid") || text_equal(key, "tid") ||
		    options->series_labels.count == MAX_SERIES_KEYS)
			return "give up to 8 labels that hold text, such as unit,comm";
		vector_push(&options->series_labels, key);
	}
	return NULL;
}

#define ONCE MODE_SNAPSHOT
#define BOTH (MODE_SNAPSHOT | MODE_DAEMON)
#define ALL (BOTH | MODE_CHECK)
#define AT(field) offsetof(struct options, field)

/* clang-format off */
const struct option_entry option_table[] = {
	{ "once", 0, NULL, ONCE, take_switch, AT(once),
	  "take one snapshot; -d, -o and -- CMD imply it", "Sampling" },
	{ "duration", 'd', "TIME", ONCE, take_time, AT(duration),
	  "length of a snapshot (10s, or until CMD exits)", NULL },
	{ "frequency", 'F', "HZ", BOTH, take_frequency, AT(frequency),
	  "samples per second per CPU (daemon 19, snapshot 97, CMD 997)", NULL },
	{ "no-kernel", 0, NULL, BOTH, take_switch, AT(no_kernel),
	  "leave kernel frames out", NULL },
	{ "user", 0, "NAME", ONCE, take_text, AT(user),
	  "who runs CMD and owns the output (whoever called sudo)", NULL },
	{ "memory-limit", 0, "SIZE", BOTH, take_memory_limit, AT(memory_limit),
	  "for lsprofd with its BPF maps (auto: 128M, and 512K per CPU)", NULL },
	{ "helper-memory-limit", 0, "SIZE", ALL, take_helper_memory, AT(helper_memory_limit),
	  "for the process that reads a file (512M)", NULL },
	{ "allow-unsafe-kernel", 0, NULL, ALL, take_switch, AT(allow_unsafe_kernel),
	  "start despite a known kernel bug", NULL },

	{ "pid", 'p', "PID,...", ALL, take_ids, AT(selection.pids),
	  "these processes, with their threads and children",
	  "Selection (repeatable; choices add up, and an exclusion wins)" },
	{ "tid", 't', "TID,...", BOTH, take_ids, AT(selection.tids),
	  "these threads", NULL },
	{ "comm", 0, "GLOB", BOTH, take_glob, AT(selection.wanted.comms),
	  "processes by name, with their children", NULL },
	{ "exe", 0, "GLOB", BOTH, take_glob, AT(selection.wanted.executables),
	  "... by the executable's path or base name", NULL },
	{ "service", 0, "GLOB", BOTH, take_glob, AT(selection.wanted.services),
	  "... by their service_name label", NULL },
	{ "unit", 0, "NAME", BOTH, take_glob, AT(selection.wanted.units),
	  "a systemd unit", NULL },
	{ "cgroup", 0, "PATH", BOTH, take_cgroup, AT(selection.wanted.cgroups),
	  "a cgroup and those below it", NULL },
	{ "exclude-comm", 0, "GLOB", BOTH, take_glob, AT(selection.excluded.comms),
	  "never these, by name", NULL },
	{ "exclude-exe", 0, "GLOB", BOTH, take_glob, AT(selection.excluded.executables),
	  "... by executable", NULL },
	{ "exclude-service", 0, "GLOB", BOTH, take_glob, AT(selection.excluded.services),
	  "... by service", NULL },
	{ "exclude-unit", 0, "NAME", BOTH, take_glob, AT(selection.excluded.units),
	  "... by unit", NULL },
	{ "exclude-cgroup", 0, "PATH", BOTH, take_cgroup, AT(selection.excluded.cgroups),
	  "... by cgroup", NULL },
	{ "all", 'a', NULL, BOTH, take_switch, AT(all),
	  "the whole host; with this or a selection, CMD is only the timer", NULL },

	{ "no-symbolize", 0, NULL, BOTH, take_switch, AT(no_symbolize),
	  "keep only build IDs and addresses, for pprof to name later", "Names" },
	{ "demangle", 0, "STYLE", BOTH, take_demangling, 0,
	  "short, full (with parameters and template arguments) or none (short)", NULL },
	{ "debug-dir", 0, "DIR", ALL, take_debug_folder, 0,
	  "look for debug files here too; repeatable", NULL },
	{ "debuginfod", 0, "URL", BOTH, take_debuginfod, 0,
	  "download debug files from this server; repeatable", NULL },
	{ "state-dir", 0, "DIR", ALL, take_text, AT(state_dir),
	  "where names and downloads are cached (daemon: /var/lib/lsprofd)", NULL },
	{ "cache-size", 0, "SIZE", BOTH, take_cache_size, AT(cache_size),
	  "for that cache (512M)", NULL },

	{ "output", 'o', "FILE", ONCE, take_text, AT(output),
	  "- is standard output (lsprofd-DATE-TIME.pb.gz)", "Output" },
	{ "format", 'f', "FORMAT", ONCE, take_format, 0,
	  "pprof, folded or top (by extension: .pb.gz, .folded, .txt)", NULL },
	{ "url", 0, "URL", BOTH, take_url, 0,
	  "the Pyroscope to push to, such as http://localhost:4040", NULL },
	{ "interval", 0, "TIME", MODE_DAEMON, take_interval, AT(interval),
	  "length of the daemon's windows (15s)", NULL },
	{ "push-max-age", 0, "TIME", MODE_DAEMON, take_time, AT(push_max_age),
	  "age past which a window is no longer sent (55m)", NULL },
	{ "label", 'l', "KEY=VALUE", BOTH, take_label, 0,
	  "added to every profile; repeatable", NULL },
	{ "hostname", 0, "NAME", BOTH, take_text, AT(hostname),
	  "the host label (the node's name)", NULL },
	{ "series-labels", 0, "KEY,...", BOTH, take_series_labels, 0,
	  "sample labels that become series (namespace,pod,container,unit)", NULL },
	{ "stats", 0, NULL, BOTH, take_switch, AT(stats),
	  "print all counters at the end", NULL },
	{ "help", 'h', NULL, ALL, take_switch, AT(help), "print this", NULL },
	{ "version", 'V', NULL, ALL, take_switch, AT(version), "print the version", NULL },
	{},
};
/* clang-format on */

#include "daemon/config/option_table.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/common/log.h"

char *options_own(struct options *options, char *text)
{
	vector_push(&options->owned, text);
	return text;
}

void options_set_label(struct options *options, const char *key, const char *value)
{
	struct buffer inert = {};

	text_append_inert(&inert, value, MAX_LABEL_VALUE);
	label_vector_set(&options->labels, key, options_own(options, buffer_string(&inert)));
}

int options_refuse(struct options *options, const char *place, const char *format, ...)
{
	_cleanup_(freep) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = xvasprintf(format, arguments);
	va_end(arguments);
	if (!options->error)
		options->error = options_own(options, place ? xasprintf("%s: %s", place, text) :
							      TAKE_PTR(text));
	return EXIT_USAGE;
}

const char *options_find_credential(struct options *options, const char *name, const char *fallback)
{
	const char *folder = getenv("CREDENTIALS_DIRECTORY") ?: fallback;
	char *path = folder && *name != '/' ?
			     options_own(options, xasprintf("%s/%s", folder, name)) :
			     NULL;

	return path && access(path, F_OK) == 0 ? path : NULL;
}

const struct option_entry *option_by_name(const char *name)
{
	for (const struct option_entry *entry = option_table; entry->name; entry++)
		if (text_equal(entry->name, name))
			return entry;
	return NULL;
}

const struct setting *settings_find(const struct settings *settings, const char *name)
{
	for (size_t i = settings->count; i--;)
		if (text_equal(settings->items[i].entry->name, name))
			return &settings->items[i];
	return NULL;
}

#define ONCE (MODE_SNAPSHOT | NOT_IN_FILES)
#define DAEMON (MODE_DAEMON | MODE_CHECK)
#define BOTH (DAEMON | MODE_SNAPSHOT)
#define REPORT (MODE_REPORT | NOT_IN_FILES)
#define SHOWS (ONCE | REPORT)
#define ANY (BOTH | MODE_STATUS | MODE_PUSH | REPORT)
#define SAMPLES (BOTH | FOR_SAMPLING)
#define CHOOSES (SAMPLES | FOR_SELECTION)
#define SHARED (SAMPLES | FOR_SNAPSHOTS_TOO)
#define CONNECTS (BOTH | MODE_PUSH | FOR_BACKEND)
#define AT(field) offsetof(struct options, field)
#define PART(name) AT(endpoint.parts[ENDPOINT_##name])

/* clang-format off */
const struct option_entry option_table[] = {
	{ "once", 0, NULL, ONCE, take_nothing, 0,
	  "take one snapshot; -d, -o and -- CMD imply it", "Sampling" },
	{ "duration", 'd', "TIME", ONCE, take_time, AT(duration),
	  "length of a snapshot (10s, or until CMD exits)", NULL },
	{ "frequency", 'F', "HZ", SAMPLES, take_frequency, AT(frequency),
	  "samples per second per CPU (daemon 19, snapshot 97, CMD 997, or 97 for wall)", NULL },
	{ "profile", 0, "KIND,...", BOTH | MODE_REPORT | MODE_PUSH, take_kinds, 0,
	  "cpu, wall or heap; the daemon takes several (cpu; push sends all)", NULL },
	{ "heap-interval", 0, "SIZE", ONCE, take_heap_interval, AT(heap_interval),
	  "mean bytes between the samples of CMD's heap (512K)", NULL },
	{ "no-program-labels", 0, NULL, SHARED, take_switch, AT(no_program_labels),
	  "leave out Go's labels and OpenTelemetry's thread context", NULL },
	{ "no-kernel", 0, NULL, SAMPLES, take_switch, AT(no_kernel),
	  "leave kernel frames out", NULL },
	{ "user", 0, "NAME", ONCE, take_text, AT(user),
	  "who runs CMD and owns the output (whoever called sudo)", NULL },
	{ "memory-limit", 0, "SIZE", SAMPLES | MODE_REPORT | MODE_PUSH, take_memory_limit,
	  AT(memory_limit),
	  "for lsprofd with its BPF maps (auto: 128M, and 512K per CPU; report and push 1G)", NULL },
	{ "helper-memory-limit", 0, "SIZE", SAMPLES, take_helper_memory, AT(helper_memory_limit),
	  "for all processes that read files, together (512M)", NULL },
	{ "allow-unsafe-kernel", 0, NULL, BOTH | FOR_SNAPSHOTS_TOO, take_switch,
	  AT(allow_unsafe_kernel), "start despite a known kernel bug", NULL },

	{ "pid", 'p', "PID,...", CHOOSES, take_ids, AT(selection.pids),
	  "these processes, with their threads and children",
	  "Selection (repeatable; choices add up, and an exclusion wins)" },
	{ "tid", 't', "TID,...", CHOOSES, take_ids, AT(selection.tids),
	  "these threads", NULL },
	{ "comm", 0, "GLOB", CHOOSES, take_glob, AT(selection.wanted.comms),
	  "processes by name, with their children", NULL },
	{ "exe", 0, "GLOB", CHOOSES, take_glob, AT(selection.wanted.executables),
	  "... by the executable's path or base name", NULL },
	{ "service", 0, "GLOB", CHOOSES, take_glob, AT(selection.wanted.services),
	  "... by their service_name label", NULL },
	{ "unit", 0, "UNIT", CHOOSES, take_glob, AT(selection.wanted.units),
	  "a systemd unit", NULL },
	{ "cgroup", 0, "PATH", CHOOSES, take_cgroup, AT(selection.wanted.cgroups),
	  "a cgroup and those below it", NULL },
	{ "exclude-comm", 0, "GLOB", SHARED, take_glob, AT(selection.excluded.comms),
	  "never these, by name", NULL },
	{ "exclude-exe", 0, "GLOB", SHARED, take_glob, AT(selection.excluded.executables),
	  "... by executable", NULL },
	{ "exclude-service", 0, "GLOB", SHARED, take_glob, AT(selection.excluded.services),
	  "... by service", NULL },
	{ "exclude-unit", 0, "UNIT", SHARED, take_glob, AT(selection.excluded.units),
	  "... by unit", NULL },
	{ "exclude-cgroup", 0, "PATH", SHARED, take_cgroup, AT(selection.excluded.cgroups),
	  "... by cgroup", NULL },
	{ "all", 'a', NULL, SAMPLES | FOR_SELECTION, take_switch, AT(all),
	  "the whole host; with this or a selection, CMD is only the timer", NULL },
	{ "cpu-select", 0, "KEY=VALUE", DAEMON, take_kind_choice, AT(kind_selections[KIND_CPU]),
	  "the daemon's choice for cpu alone, such as unit=api or comm=nginx", NULL },
	{ "wall-select", 0, "KEY=VALUE", DAEMON, take_kind_choice, AT(kind_selections[KIND_WALL]),
	  "... for wall alone", NULL },
	{ "heap-select", 0, "KEY=VALUE", DAEMON, take_kind_choice, AT(kind_selections[KIND_HEAP]),
	  "... for heap alone", NULL },

	{ "no-symbolize", 0, NULL, SAMPLES, take_switch, AT(no_symbolize),
	  "keep only build IDs and addresses, for pprof to name later", "Names" },
	{ "demangle", 0, "STYLE", SHARED, take_demangling, 0,
	  "short, full (with parameters and template arguments) or none (short)", NULL },
	{ "debug-dir", 0, "DIR", SHARED, take_debug_folder, 0,
	  "look for debug files here too; repeatable", NULL },
	{ "debuginfod", 0, "URL", SAMPLES, take_debuginfod, 0,
	  "download debug files from this server; repeatable", NULL },
	{ "cache-size", 0, "SIZE", SAMPLES, take_cache_size, AT(cache_size),
	  "for names and downloads in the state folder (512M)", NULL },

	{ "output", 'o', "FILE", SHOWS, take_text, AT(output),
	  "- is standard output (lsprofd-DATE-TIME.pb.gz; report: -)", "Output" },
	{ "format", 'f', "FORMAT", SHOWS, take_format, 0,
	  "pprof, folded, flamegraph, firefox, top or annotate (by extension; report: top)", NULL },
	{ "timestamps", 0, NULL, ONCE, take_switch, AT(timestamps),
	  "keep each sample's time in pprof, for a timeline later", NULL },
	{ "sort", 0, "BY", SHOWS, take_sorting, AT(view.sorts_by_total),
	  "order of top's functions: self or total (self)", NULL },
	{ "rows", 0, "N", SHOWS, take_rows, AT(view.rows),
	  "of each of top's tables (what fits the terminal, else all)", NULL },
	{ "source-dir", 0, "DIR", SHOWS, take_source_folder, 0,
	  "where annotate looks for source files; repeatable", NULL },
	{ "context", 0, "N", SHOWS, take_context, AT(view.context),
	  "lines that annotate shows around sampled ones (5, or a short file whole)", NULL },
	{ "label", 'l', "KEY=VALUE", SHARED | MODE_PUSH, take_label, 0,
	  "added to every profile; repeatable", NULL },
	{ "hostname", 0, "NAME", SHARED | MODE_PUSH, take_text, AT(hostname),
	  "the host label (the node's name)", NULL },
	{ "stats", 0, NULL, BOTH, take_switch, AT(stats),
	  "print all counters at the end", NULL },

	{ "since", 0, "WHEN", REPORT | MODE_PUSH, take_moment, AT(since),
	  "history from 10m (ago), 03:00, or a date and time (its start)", "Reports" },
	{ "until", 0, "WHEN", REPORT | MODE_PUSH, take_moment, AT(until),
	  "... and up to then (now)", NULL },
	{ "select", 0, "KEY=VALUE", REPORT, take_selector, AT(query.selector),
	  "only samples with this label; also !=, =~REGEX and !~REGEX; repeatable", NULL },
	{ "sample-type", 0, "NAME", REPORT, take_text, AT(query.sample_type),
	  "what to show, such as cpu_system (the profile's default)", NULL },
	{ "base", 0, "FILE", REPORT, take_glob, AT(query.base.files),
	  "show the difference from this profile; repeatable", NULL },
	{ "base-since", 0, "WHEN", REPORT, take_moment, AT(base_since),
	  "... or from the history since then", NULL },
	{ "base-until", 0, "WHEN", REPORT, take_moment, AT(base_until),
	  "... and up to then (as long as the other range)", NULL },
	{ "normalize", 0, NULL, REPORT, take_switch, AT(query.normalizes),
	  "scale the base to the same total", NULL },

	{ "url", 0, "URL", BOTH | MODE_PUSH, take_url, PART(URL),
	  "where to push, such as http://localhost:4040", "Pushing" },
	{ "protocol", 0, "NAME", CONNECTS, take_protocol, 0,
	  "pyroscope, ingest, parca or pprof (pyroscope)", NULL },
	{ "series-labels", 0, "KEY,...", SHARED | MAY_BE_EMPTY, take_series_labels, 0,
	  "sample labels that become series (namespace,pod,container,unit)", NULL },
	{ "push-max-age", 0, "TIME", DAEMON, take_time, AT(push_max_age),
	  "age past which a window is no longer sent (55m; none for parca and pprof)", NULL },
	{ "push-trace-id", 0, NULL, CONNECTS, take_switch, AT(endpoint.takes_trace_ids),
	  "also push trace_id on samples; Pyroscope needs 2.1.0 for that", NULL },
	{ "tenant", 0, "ID", CONNECTS, take_tenant, PART(TENANT),
	  "sent as X-Scope-OrgID", NULL },
	{ "username", 0, "NAME", CONNECTS | MAY_BE_SECRET, take_username, PART(USERNAME),
	  "for basic authentication", NULL },
	{ "password-file", 0, "FILE", CONNECTS, take_file, PART(PASSWORD_FILE),
	  "holds its password", NULL },
	{ "bearer-token-file", 0, "FILE", CONNECTS, take_file, PART(TOKEN_FILE),
	  "holds a token", NULL },
	{ "header-file", 0, "FILE", CONNECTS, take_file, PART(HEADER_FILE),
	  "holds more headers, one NAME: VALUE a line", NULL },
	{ "ca-file", 0, "FILE", CONNECTS, take_file, PART(CA_FILE),
	  "trust these authorities, and not the system's", NULL },
	{ "cert-file", 0, "FILE", CONNECTS, take_file, PART(CERT_FILE),
	  "a client certificate", NULL },
	{ "key-file", 0, "FILE", CONNECTS, take_file, PART(KEY_FILE),
	  "its key, if that is apart", NULL },
	{ "insecure", 0, NULL, CONNECTS, take_switch, AT(endpoint.is_insecure),
	  "do not verify the server's certificate", NULL },
	{ "proxy", 0, "URL", CONNECTS, take_proxy, PART(PROXY),
	  "push through this HTTP or SOCKS5 proxy", NULL },

	{ "interval", 0, "TIME", DAEMON, take_interval, AT(interval),
	  "length of its windows (15s)", "The daemon" },
	{ "state-dir", 0, "DIR", BOTH | MODE_STATUS | MODE_REPORT | MODE_PUSH, take_text,
	  AT(state_dir), "history, delivery position and caches (/var/lib/lsprofd)", NULL },
	{ "retention-time", 0, "TIME", DAEMON, take_time, AT(retention_time),
	  "age past which a window leaves history (24h)", NULL },
	{ "retention-size", 0, "SIZE", DAEMON, take_retention_size, AT(retention_size),
	  "size past which the oldest leave (1G)", NULL },
	{ "listen", 0, "ADDR:PORT", DAEMON, take_listen, 0,
	  "serve /metrics and /healthz", NULL },
	{ "listen-token-file", 0, "FILE", DAEMON, take_file, AT(access.token_file),
	  "also serve / and /debug/pprof/profile, to those with this token", NULL },
	{ "listen-open", 0, NULL, DAEMON, take_switch, AT(access.is_open),
	  "... or to anyone who can connect", NULL },
	{ "listen-host", 0, "NAME", DAEMON, take_host, 0,
	  "... under this name too, beside addresses and the node's; repeatable", NULL },

	{ "config", 'c', "FILE", ANY, take_nothing, 0,
	  "the configuration (/etc/lsprofd/lsprofd.conf and conf.d/*.conf)", "Other" },
	{ "no-config", 0, NULL, ANY, take_nothing, 0, "read no configuration", NULL },
	{ "config-only", 0, NULL, MODE_CHECK | NOT_IN_FILES, take_switch, AT(config_only),
	  "check only the configuration, which needs no privileges", NULL },
	{ "json", 0, NULL, MODE_CHECK | MODE_STATUS | NOT_IN_FILES, take_switch, AT(json),
	  "check and status print JSON", NULL },
	{ "help", 'h', NULL, ANY, take_nothing, 0, "print this", NULL },
	{ "version", 'V', NULL, ANY, take_nothing, 0, "print the version", NULL },
	{},
};
/* clang-format on */

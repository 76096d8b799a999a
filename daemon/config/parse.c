/* Merges the configuration with the command line, fills in defaults and checks the result. */
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/common/budget.h"
#include "daemon/common/log.h"
#include "daemon/config/command_line.h"
#include "daemon/config/config.h"
#include "daemon/config/otel_environment.h"
#include "daemon/kernel/sampler.h"

/* Older than any window, which leaves the limit to history's own caps. */
#define NO_MAX_AGE (HOUR * 24 * 365 * 100)

#define DAEMON_INTERVAL (15 * SECOND)
#define TOP_INTERVAL SECOND

static bool setting_is_reset(const struct setting *setting)
{
	return setting->origin && setting->text && !*setting->text &&
	       !(setting->entry->flags & MAY_BE_EMPTY);
}

/* The configuration's credentials are for its own backend, and a snapshot may push to another. */
static bool backend_is_shared(const struct settings *from_files,
			      const struct settings *from_arguments)
{
	const struct setting *configured = settings_find(from_files, "url"),
			     *given = settings_find(from_arguments, "url");

	if (!given || !configured || !*configured->text)
		return given;
	return endpoint_urls_match(given->text, configured->text);
}

static bool mode_uses(const struct options *options, const struct option_entry *entry,
		      bool shares_backend)
{
	if (options->mode & (MODE_SNAPSHOT | MODE_TOP | MODE_DUMP))
		return entry->flags & FOR_SNAPSHOTS_TOO ||
		       (entry->flags & FOR_BACKEND && shares_backend);
	if (options->mode == MODE_REPORT)
		return entry->flags & MODE_STATUS;
	/* push sends windows that have their labels and kinds already. */
	if (options->mode == MODE_PUSH)
		return entry->flags & MODE_STATUS ||
		       (shares_backend &&
			(entry->flags & FOR_BACKEND || text_equal(entry->name, "url")));
	return entry->flags & options->mode &&
	       !(entry->flags & FOR_SELECTION && options->has_own_selection);
}

/* Lists the files' settings that this command uses, then the command line's. The last wins. */
static void settings_merge(const struct options *options, const struct settings *from_files,
			   const struct settings *from_arguments, struct settings *ret)
{
	bool shares_backend = backend_is_shared(from_files, from_arguments) ||
			      (options->mode == MODE_PUSH && !settings_find(from_arguments, "url"));

	vector_foreach(setting, from_files) {
		size_t kept = 0;

		for (size_t i = 0; setting_is_reset(setting) && i < ret->count; i++)
			if (ret->items[i].entry != setting->entry)
				ret->items[kept++] = ret->items[i];
		if (setting_is_reset(setting))
			ret->count = kept;
		else if (mode_uses(options, setting->entry, shares_backend))
			vector_push(ret, *setting);
	}
	vector_foreach(setting, from_arguments)
		vector_push(ret, *setting);
}

static void setting_refuse(struct options *options, const struct setting *setting,
			   const char *expected)
{
	const struct option_entry *entry = setting->entry;
	const char *dashes = setting->origin ? "" : "--";

	options->error_is_in_file |= setting->origin && !options->error;
	if (entry->flags & MAY_BE_SECRET || text_equal(entry->value ?: "", "URL"))
		options_refuse(
			options, setting->origin, "bad %s%s: %s%s", dashes, entry->name, expected,
			text_equal(entry->name, "url") ? "; give one like http://localhost:4040" :
							 "");
	else
		options_refuse(options, setting->origin, "bad %s%s '%.100s': %s", dashes,
			       entry->name, setting->text ?: "", expected);
}

static void settings_parse(struct options *options, const struct settings *settings)
{
	for (const struct option_entry *entry = option_table; entry->name; entry++)
		if (entry->default_value)
			entry->parse(options, (char *)options + entry->offset,
				     entry->default_value);
	vector_foreach(setting, settings) {
		const struct option_entry *entry = setting->entry;
		const char *expected;

		options->is_from_file = setting->origin;
		expected = entry->parse(options, (char *)options + entry->offset, setting->text);
		if (expected)
			setting_refuse(options, setting, expected);
		if (entry->flags & FOR_SAMPLING)
			buffer_printf(&options->sampling_text, "%s=%s\n", entry->name,
				      setting->text ?: "");
	}
}

/* The defaults that depend on the command or on other options. */
static void defaults_fill(struct options *options, const struct settings *settings)
{
	const struct setting *hostname = settings_find(settings, "hostname");
	bool host_is_typed = false;
	struct utsname name;

	if (!options->kinds && options->query.sample_type &&
	    kind_by_type(options->query.sample_type) < KIND_COUNT)
		options->kinds = KIND_BIT(kind_by_type(options->query.sample_type));
	if (options->mode == MODE_DUMP)
		options->kinds = KIND_BIT(KIND_WALL);
	if (!options->kinds)
		options->kinds =
			options->mode == MODE_PUSH ? KIND_BIT(KIND_COUNT) - 1 : KIND_BIT(KIND_CPU);
	options->query.kind = options_first_kind(options);
	for (enum kind kind = 0; kind < KIND_COUNT; kind++)
		options->kind_selections[kind].excluded = options->selection.excluded;
	options->has_state_dir = settings_find(settings, "state-dir");
	if (!options->interval)
		options->interval = options->mode == MODE_TOP ? TOP_INTERVAL : DAEMON_INTERVAL;
	if (!options->push_max_age)
		options->push_max_age = options->endpoint.protocol->max_age ?: NO_MAX_AGE;
	if (options->output && !options->format)
		options->format = format_by_extension(options->output);
	if (!options->format)
		options->format =
			format_by_name(options->mode & (MODE_REPORT | MODE_TOP) ? "top" : "pprof");
	options->timestamps |= (options->format->flags & FORMAT_NEEDS_MOMENTS) != 0;

	vector_foreach(setting, settings)
		host_is_typed |= !setting->origin && text_equal(setting->entry->name, "label") &&
				 text_after(setting->text, "host=");
	/* What push sends may be from another host, so it gets only the labels that were typed. */
	if (options->mode == MODE_PUSH && !hostname)
		return;
	uname(&name);
	if ((hostname && !(hostname->origin && host_is_typed)) ||
	    !label_vector_find(&options->labels, "host"))
		options_set_label(options, "host", options->hostname ?: name.nodename);
	buffer_printf(&options->sampling_text, "%s\n", label_vector_find(&options->labels, "host"));
	if (options->mode & (MODE_SNAPSHOT | MODE_CHECK) && options_url(options))
		options_set_label(options, "mode",
				  options->mode == MODE_CHECK ? "check" : "snapshot");
}

static void series_keys_list(struct options *options)
{
	struct string_vector *keys = &options->series_keys;

	vector_push(keys, SERVICE_KEY);
	vector_foreach(label, &options->labels)
		if (!string_vector_has(keys, label->key))
			vector_push(keys, label->key);
	vector_foreach(key, &options->series_labels)
		if (!string_vector_has(keys, *key))
			vector_push(keys, *key);
	rules_list_keys(&options->rules, keys);
	vector_foreach(label, &options->labels)
		vector_push(&options->reserved_keys, label->key);
	rules_list_keys(&options->rules, &options->reserved_keys);
	if (keys->count > options->endpoint.protocol->max_labels)
		options_refuse(
			options, NULL,
			"a series would have %zu labels, and may have %zu; give fewer labels, series-labels or rules that add one",
			keys->count, options->endpoint.protocol->max_labels);
}

/* Refuses the option @name if it was given and @condition does not hold. */
static void require(struct options *options, const struct settings *settings, const char *name,
		    bool condition, const char *expected)
{
	const struct setting *setting = settings_find(settings, name);

	if (setting && !condition)
		setting_refuse(options, setting, expected);
}

static void combination_check(struct options *options, const struct settings *settings)
{
	const char *const *parts = options->endpoint.parts;
	size_t cpus = sampler_possible_cpus(), smallest = budget_smallest(cpus, options->kinds);
	_cleanup_(freep) char *too_low = xasprintf("it is too low for %zu CPUs; give at least %zuM",
						   cpus, (smallest + MIB - 1) / MIB);

	if (options->all && !selection_is_everything(&options->selection))
		options_refuse(options, settings_find(settings, "all")->origin,
			       "--all contradicts a selection; give one or the other");
	require(options, settings, "memory-limit",
		!options->memory_limit || options->memory_limit >= smallest ||
			options->mode & (MODE_REPORT | MODE_PUSH),
		too_low);
	require(options, settings, "url",
		!options->endpoint.protocol->route || !strchr(parts[ENDPOINT_URL] ?: "", '?'),
		"only the protocol pprof takes a query");
	require(options, settings, "username", parts[ENDPOINT_PASSWORD_FILE],
		"it needs a password-file too");
	require(options, settings, "password-file", parts[ENDPOINT_USERNAME],
		"it needs a username too");
	require(options, settings, "bearer-token-file", !parts[ENDPOINT_PASSWORD_FILE],
		"give a token or a password, not both");
	require(options, settings, "key-file", parts[ENDPOINT_CERT_FILE],
		"it needs a cert-file too");
	require(options, settings, "listen-token-file", !options->access.is_open,
		"listen-open would let anyone in; give one or the other");
}

static void kinds_check(struct options *options, const struct settings *settings)
{
	bool may_probe = options->mode == MODE_SNAPSHOT &&
			 (options->selection.pids.count || options->selection.tids.count);

	require(options, settings, "heap-interval",
		(options->command || may_probe) && options_take_kind(options, KIND_HEAP),
		"it is for --profile heap -- CMD, or a snapshot of --pid; a program with the library has " HEAP_INTERVAL_VARIABLE);
	if (options->mode & (MODE_SNAPSHOT | MODE_TOP))
		require(options, settings, "frequency", !options_take_kind(options, KIND_HEAP),
			"a heap is sampled by bytes; see --heap-interval");
	if (options->mode & (MODE_SNAPSHOT | MODE_TOP) && options_take_kind(options, KIND_MEMORY))
		require(options, settings, "frequency", false,
			"memory is sampled by bytes; see --memory-interval");
	else if (options->mode & (MODE_SNAPSHOT | MODE_TOP))
		require(options, settings, "memory-interval", false, "it is for --profile memory");
	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		_cleanup_(freep) char *name = xasprintf("%s-select", kinds[kind].name);
		_cleanup_(freep) char *fix =
			xasprintf("that kind is off; add %s to profile", kinds[kind].name);
		const struct setting *list = settings_find(settings, "profile"),
				     *choice = settings_find(settings, name);

		/* --profile may turn off a kind for which the files have a selection. */
		require(options, settings, name,
			options_take_kind(options, kind) ||
				(list && !list->origin && choice && choice->origin),
			fix);
	}
}

static void format_check(struct options *options, const struct settings *settings)
{
	static const struct {
		const char *option;
		const char *formats;
	} uses[] = {
		{ "sort", "top, callers or json" },
		{ "rows", "top, callers, timeline or json" },
		{ "context", "annotate" },
		{ "source-dir", "annotate" },
		{ "timestamps", "pprof or firefox" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(uses); i++)
		if (settings_find(settings, uses[i].option) &&
		    !strstr(uses[i].formats, options->format->name))
			options_refuse(options, NULL,
				       "--%s is for the format %s; give that with -f, or drop it",
				       uses[i].option, uses[i].formats);
	require(options, settings, "output",
		!options->output || !format_is_missing(options->output) ||
			settings_find(settings, "format"),
		"no format makes such a file; end the name in .html (flamegraph), .svg, .pb.gz (pprof), .folded, .json.gz (firefox), .txt (top) or .annotated.txt");
}

static void report_check(struct options *options)
{
	const struct query *query = &options->query;
	bool has_base_range = options->base_since || options->base_until;
	bool has_base = has_base_range || query->base.files.count;
	const char *error = NULL;

	if (query->main.files.count && (options->since || options->until))
		error = "--since and --until are for the history; leave them or the files out";
	else if (has_base_range && query->base.files.count)
		error = "--base contradicts --base-since and --base-until; give a file or a time";
	else if (query->normalizes && !has_base)
		error = "--normalize needs a base; give --base or --base-since";
	else if (options->has_gate && !has_base)
		error = "--fail-above needs a base; give --base or --base-since";
	else if (options->has_gate && query->normalizes && filter_is_empty(&query->filter))
		error = "with --normalize the total cannot grow; leave it out, or add --focus to limit a share";
	else if (query->keys.count > 1 && options->format->flags & FORMAT_SHOWS_LOAD)
		error = "a timeline goes by one label; give --by once";
	else if (has_base && !(options->format->flags & FORMAT_SHOWS_DIFFERENCES))
		error = "that format shows no differences; give -f top or -f flamegraph";
	if (error)
		options_refuse(options, NULL, "%s", error);
}

static void choices_add(struct options *options, const char *key, const struct string_vector *globs,
			bool is_excluded)
{
	vector_foreach(glob, globs)
		vector_push(&options->query.selector.choices,
			    (struct selector_choice){ key, *glob, is_excluded });
}

static void ids_add(struct options *options, const char *key, const struct u32_vector *ids)
{
	vector_foreach(id, ids) {
		const char *digits = options_own(options, xasprintf("%u", *id));

		choices_add(options, key, &(struct string_vector){ &digits, 1, 1 }, false);
	}
}

/* What a snapshot leaves out as it samples, a report leaves out of what it reads. */
static void query_fill(struct options *options)
{
	const struct selection *selection = &options->selection;

	if (options->mode != MODE_REPORT)
		return;
	options->query.filter.drops_kernel = options->no_kernel;
	ids_add(options, "pid", &selection->pids);
	ids_add(options, "tid", &selection->tids);
	for (int is_excluded = 0; is_excluded < 2; is_excluded++) {
		const struct criteria *from =
			is_excluded ? &selection->excluded : &selection->wanted;

		choices_add(options, "comm", &from->comms, is_excluded);
		choices_add(options, SERVICE_KEY, &from->services, is_excluded);
		choices_add(options, UNIT_KEY, &from->units, is_excluded);
		choices_add(options, "pod", &from->pods, is_excluded);
		choices_add(options, "container", &from->containers, is_excluded);
	}
}

static void push_check(struct options *options, const struct settings *settings)
{
	if (options->mode != MODE_PUSH)
		return;
	require(options, settings, "profile", !options->query.main.files.count,
		"it chooses among the history; leave it or the files out");
	if (!options_url(options))
		options_refuse(options, NULL,
			       "push needs a backend; give --url, or set url in the configuration");
}

static void token_check(struct options *options)
{
	_cleanup_(freep) char *why = NULL,
			      *token = access_read_token(options->access.token_file, &why);

	if (!token)
		options_refuse(options, NULL, "%s", why);
}

static void credentials_check(struct options *options)
{
	_cleanup_(credentials_deinit) struct credentials credentials = {};
	_cleanup_(freep) char *error = credentials_load(&credentials, &options->endpoint);

	if (error)
		options_refuse(options, NULL, "%s", error);
}

int options_parse(struct options *options, int count, char **arguments)
{
	_cleanup_(vector_freep) struct settings from_arguments = {}, from_files = {}, all = {};
	const struct setting *path;
	int status = command_line_read(options, count, arguments, &from_arguments);

	if (status || options->help || options->version)
		return status;
	path = settings_find(&from_arguments, "config");
	if (path && settings_find(&from_arguments, "no-config"))
		return options_refuse(options, NULL,
				      "--no-config contradicts --config; give one or the other");
	if (!settings_find(&from_arguments, "no-config"))
		config_read(options, path ? path->text : NULL, &from_files);
	/* A broken file must not keep status and report from a daemon that still runs. */
	if (options->mode & (MODE_STATUS | MODE_REPORT) && (options->config_files.count || !path))
		options->error = NULL;
	options->error_is_in_file = options->error;

	vector_foreach(setting, &from_arguments)
		options->has_own_selection |= (setting->entry->flags & FOR_SELECTION) != 0;
	settings_merge(options, &from_files, &from_arguments, &all);
	settings_parse(options, &all);
	if (!options->error)
		otel_environment_read(options);
	defaults_fill(options, &all);
	if (!options->error)
		combination_check(options, &all);
	kinds_check(options, &all);
	format_check(options, &all);
	query_fill(options);
	report_check(options);
	push_check(options, &all);
	if (options->error)
		return EXIT_USAGE;
	series_keys_list(options);
	if (options_url(options))
		credentials_check(options);
	if (options->listen && options->access.token_file)
		token_check(options);
	options->error_is_in_file = options->error;
	return options->error ? EXIT_USAGE : 0;
}

#include "daemon/cli/options.h"

#include <getopt.h>
#include <sys/utsname.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/cli/option_table.h"
#include "daemon/log.h"

#define FIRST_LONG_OPTION 256
#define SEE_HELP "see lsprofd --help"

struct parser {
	VECTOR(struct option) long_options;
	struct buffer letters;
	VECTOR(const struct option_entry *) given;
};

static void parser_deinit(struct parser *parser)
{
	vector_free(&parser->long_options);
	vector_free(&parser->letters);
	vector_free(&parser->given);
}

static void parser_init(struct parser *parser)
{
	buffer_append_string(&parser->letters, "+:");
	for (const struct option_entry *entry = option_table; entry->name; entry++) {
		vector_push(&parser->long_options,
			    (struct option){ entry->name,
					     entry->value ? required_argument : no_argument, NULL,
					     FIRST_LONG_OPTION + (int)(entry - option_table) });
		if (entry->letter)
			vector_push(&parser->letters, entry->letter);
		if (entry->letter && entry->value)
			vector_push(&parser->letters, ':');
	}
	vector_push(&parser->long_options, (struct option){});
}

static const struct option_entry *entry_find(int code)
{
	for (const struct option_entry *entry = option_table; entry->name; entry++)
		if (code &&
		    (entry->letter == code || FIRST_LONG_OPTION + entry - option_table == code))
			return entry;
	return NULL;
}

/* An abbreviation would stop working as soon as another option shared it. */
static bool is_spelled_out(const struct option_entry *entry, const char *argument)
{
	const char *rest = text_after(argument + 2, entry->name);

	return rest && (!*rest || *rest == '=');
}

static int option_take(struct options *options, struct parser *parser, int code,
		       const char *argument)
{
	const struct option_entry *entry = entry_find(code == ':' || code == '?' ? optopt : code);
	const char *expected;

	/* What follows an equals sign may be a secret. */
	if (!entry || (text_after(argument, "--") && !is_spelled_out(entry, argument)))
		return fail(EXIT_USAGE, "unknown option %.*s; " SEE_HELP,
			    (int)strcspn(argument, "="), argument);
	if (code == ':')
		return fail(EXIT_USAGE, "--%s needs a value: --%s %s", entry->name, entry->name,
			    entry->value);
	if (code == '?')
		return fail(EXIT_USAGE, "--%s takes no value; leave it out", entry->name);
	vector_push(&parser->given, entry);
	expected = entry->take(options, (char *)options + entry->offset, optarg);
	if (!expected)
		return 0;
	if (text_equal(entry->name, "url"))
		return fail(EXIT_USAGE, "bad --url: %s; give one like http://localhost:4040",
			    expected);
	return fail(EXIT_USAGE, "bad --%s '%.100s': %s", entry->name, optarg, expected);
}

static int mode_settle(struct options *options, const struct parser *parser)
{
	if (!options->mode)
		options->mode =
			options->once || options->duration || options->output || options->command ?
				MODE_SNAPSHOT :
				MODE_DAEMON;
	vector_foreach(given, &parser->given) {
		if ((*given)->modes & options->mode)
			continue;
		if (options->mode == MODE_DAEMON)
			return fail(EXIT_USAGE, "--%s is for a snapshot; add --once",
				    (*given)->name);
		return fail(EXIT_USAGE, "--%s does not apply to %s; leave it out", (*given)->name,
			    options->mode == MODE_CHECK ? "check" : "a snapshot");
	}
	if (options->mode == MODE_CHECK && options->command)
		return fail(EXIT_USAGE, "check runs no command; give it --pid PID");
	if (options->all && !selection_is_everything(&options->selection))
		return fail(EXIT_USAGE, "--all contradicts a selection; give one or the other");
	if (options->mode == MODE_DAEMON && !options->url)
		return fail(EXIT_USAGE,
			    "nowhere to send profiles; give --url URL, or --once for a snapshot");
	return 0;
}

static void defaults_fill(struct options *options)
{
	static const char *const series_labels[] = { "namespace", "pod", "container", "unit" };
	struct utsname name;

	options->helper_memory_limit = options->helper_memory_limit ?: 512 * MIB;
	options->cache_size = options->cache_size ?: 512 * MIB;
	options->interval = options->interval ?: 15 * SECOND;
	options->push_max_age = options->push_max_age ?: 55 * MINUTE;
	for (size_t i = 0; !options->has_series_labels && i < ARRAY_SIZE(series_labels); i++)
		vector_push(&options->series_labels, series_labels[i]);
	if (options->output && !options->format)
		options->format = format_by_extension(options->output);
	options->format = options->format ?: formats;
	uname(&name);
	if (options->hostname || !label_vector_find(&options->labels, "host"))
		options_set_label(options, "host", options->hostname ?: name.nodename);
}

int options_parse(struct options *options, int count, char **arguments)
{
	_cleanup_(parser_deinit) struct parser parser = {};
	int status = 0, at = 1;

	if (count > 1 && text_equal(arguments[1], "check")) {
		options->mode = MODE_CHECK;
		count--;
		arguments++;
	}
	parser_init(&parser);
	optind = opterr = 0;
	for (int code;
	     !status && (code = getopt_long(count, arguments, buffer_string(&parser.letters),
					    parser.long_options.items, NULL)) != -1;
	     at = optind)
		status = option_take(options, &parser, code, arguments[at]);
	if (status || options->help || options->version)
		return status;
	if (at < count && !text_equal(arguments[at], "--"))
		return fail(EXIT_USAGE,
			    "unexpected argument '%.100s'; put -- before a command, or " SEE_HELP,
			    arguments[at]);
	if (at == count - 1)
		return fail(EXIT_USAGE, "no command after --; give one, or leave -- out");
	options->command = at < count ? arguments + at + 1 : NULL;
	defaults_fill(options);
	return mode_settle(options, &parser);
}

void options_deinit(struct options *options)
{
	selection_deinit(&options->selection);
	vector_free(&options->labels);
	vector_free(&options->series_labels);
	vector_free(&options->debug_folders);
	vector_free(&options->debuginfod_urls);
	vector_foreach(text, &options->owned)
		free(*text);
	vector_free(&options->owned);
}

void options_write_help(FILE *out)
{
	fputs("Usage: lsprofd --url URL [OPTIONS]            profile this host and push, until stopped\n"
	      "       lsprofd --once [OPTIONS] [-- CMD ...]  take a snapshot of the host, or of CMD\n"
	      "       lsprofd check [--pid PID]              can this host, or process, be profiled\n",
	      out);
	for (const struct option_entry *entry = option_table; entry->name; entry++) {
		_cleanup_(freep) char *name = xasprintf("--%s %s", entry->name, entry->value ?: "");

		if (entry->heading)
			fprintf(out, "\n%s:\n", entry->heading);
		if (entry->letter)
			fprintf(out, "  -%c, %-27s %s\n", entry->letter, name, entry->help);
		else
			fprintf(out, "      %-27s %s\n", name, entry->help);
	}
	fputs("\nExit status: 0 done, 1 failed, 2 wrong usage, 78 this host cannot be profiled.\n"
	      "With CMD it is CMD's own; 125 if lsprofd failed; 126 or 127 if CMD cannot start.\n",
	      out);
}

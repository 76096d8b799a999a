#include "daemon/config/command_line.h"

#include <getopt.h>

#include "base/alloc.h"
#include "base/text.h"
#include "daemon/config/spelling.h"

#define FIRST_LONG_OPTION 256
#define SEE_HELP "see lsprofd --help"

struct parser {
	VECTOR(struct option) long_options;
	struct buffer letters;
};

static void parser_deinit(struct parser *parser)
{
	vector_free(&parser->long_options);
	vector_free(&parser->letters);
}

/* After a leading "-" in its letters, getopt gives each operand as the value of this option. */
#define FILE_CODE 1

static void parser_init(struct parser *parser, bool takes_operands)
{
	buffer_append_string(&parser->letters, takes_operands ? "-:" : "+:");
	for (const struct option_entry *entry = option_table; entry->name; entry++) {
		vector_push(
			&parser->long_options,
			(struct option){ .name = entry->name,
					 .has_arg = entry->value ? required_argument : no_argument,
					 .val = FIRST_LONG_OPTION + (int)(entry - option_table) });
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

/* What follows an equals sign may be a secret. */
static int unknown_refuse(struct options *options, const char *argument)
{
	_cleanup_(freep) char *name = xasprintf("%.*s", (int)strcspn(argument, "="), argument);
	struct suggestion suggestion = { .typed = name + strspn(name, "-") };

	for (const struct option_entry *entry = option_table; entry->name; entry++)
		if (entry->flags & options->mode || !options->mode)
			suggestion_consider(&suggestion, entry->name);
	if (suggestion_is_close(&suggestion))
		return options_refuse(options, NULL, "unknown option %s; did you mean --%s?", name,
				      suggestion.best);
	return options_refuse(options, NULL, "unknown option %s; " SEE_HELP, name);
}

static int operand_refuse(struct options *options, const char *word, bool is_first)
{
	struct suggestion suggestion = { .typed = word };

	for (const struct command_entry *command = command_table; command->name; command++)
		if (command->is_subcommand)
			suggestion_consider(&suggestion, command->name);
	if (is_first && suggestion_is_close(&suggestion))
		return options_refuse(options, NULL, "unknown command '%.100s'; did you mean %s?",
				      word, suggestion.best);
	return options_refuse(options, NULL,
			      "unexpected argument '%.100s'; put -- before a command, or " SEE_HELP,
			      word);
}

static int option_add(struct options *options, int code, const char *argument,
		      struct settings *settings)
{
	const struct option_entry *entry = entry_find(code == ':' || code == '?' ? optopt : code);

	/* An operand of dump stands for -p. */
	if (code == FILE_CODE && options->mode == MODE_DUMP) {
		vector_push(settings, (struct setting){ .entry = entry_find('p'), .text = optarg });
		return 0;
	}
	if (code == FILE_CODE) {
		vector_push(&options->query.main.files, optarg);
		return 0;
	}
	if (!entry || (text_after(argument, "--") && !is_spelled_out(entry, argument)))
		return unknown_refuse(options, argument);
	if (code == ':')
		return options_refuse(options, NULL, "--%s needs a value: --%s %s", entry->name,
				      entry->name, entry->value);
	if (code == '?')
		return options_refuse(options, NULL, "--%s takes no value; leave it out",
				      entry->name);
	vector_push(settings, (struct setting){ .entry = entry, .text = optarg, .origin = NULL });
	return 0;
}

static bool asks_for_snapshot(const struct options *options, const struct settings *settings)
{
	return options->command || settings_find(settings, "once") ||
	       settings_find(settings, "duration") || settings_find(settings, "output");
}

/* Refuses the options that the command does not take. */
static int mode_check(struct options *options, const struct settings *settings)
{
	const char *name = options->mode == MODE_SNAPSHOT ? "a snapshot" :
							    command_by_mode(options->mode)->name;

	vector_foreach(given, settings) {
		const struct option_entry *entry = given->entry;

		if (entry->flags & options->mode)
			continue;
		if (options->mode == MODE_REPORT &&
		    (text_ends_with(entry->name, "exe") || text_ends_with(entry->name, "cgroup")))
			return options_refuse(
				options, NULL,
				"a profile has no label for --%s; select by service, comm, unit or container",
				entry->name);
		if (options->mode != MODE_DAEMON)
			return options_refuse(options, NULL,
					      "--%s does not apply to %s; leave it out",
					      entry->name, name);
		return options_refuse(options, NULL, "--%s is for %s", entry->name,
				      entry->flags & MODE_SNAPSHOT ? "a snapshot; add --once" :
				      entry->flags & MODE_REPORT   ? "report; put report first" :
								     "check; put check first");
	}
	if (!(options->mode & (MODE_SNAPSHOT | MODE_TOP)) && options->command)
		return options_refuse(options, NULL, "%s runs no command; %s", name,
				      options->mode & (MODE_CHECK | MODE_DUMP) ?
					      "give it --pid PID" :
					      "leave it out");
	return 0;
}

int command_line_read(struct options *options, int count, char **arguments, struct settings *ret)
{
	_cleanup_(parser_deinit) struct parser parser = {};
	const struct command_entry *subcommand =
		count > 1 ? subcommand_by_name(arguments[1]) : NULL;
	bool takes_files = subcommand && subcommand->takes_files;
	int status = 0, at = 1;

	if (subcommand) {
		options->mode = subcommand->mode;
		count--;
		arguments++;
	}
	parser_init(&parser, takes_files || options->mode == MODE_DUMP);
	optind = opterr = 0;
	for (int code;
	     !status && (code = getopt_long(count, arguments, buffer_string(&parser.letters),
					    parser.long_options.items, NULL)) != -1;
	     at = optind)
		status = option_add(options, code, arguments[at], ret);
	options->help = settings_find(ret, "help");
	options->version = settings_find(ret, "version");
	if (options->help && !subcommand && asks_for_snapshot(options, ret))
		options->mode = MODE_SNAPSHOT;
	if (status || options->help || options->version)
		return status;
	if (takes_files) {
		while (++at < count)
			vector_push(&options->query.main.files, arguments[at]);
		return mode_check(options, ret);
	}
	if (at < count && !text_equal(arguments[at], "--"))
		return operand_refuse(options, arguments[at], at == 1 && !subcommand);
	if (at == count - 1)
		return options_refuse(options, NULL,
				      "no command after --; give one, or leave -- out");
	options->command = at < count ? arguments + at + 1 : NULL;
	if (!subcommand)
		options->mode = asks_for_snapshot(options, ret) ? MODE_SNAPSHOT : MODE_DAEMON;
	return mode_check(options, ret);
}

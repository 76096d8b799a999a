#include "daemon/config/command_line.h"

#include <getopt.h>

#include "base/alloc.h"
#include "base/text.h"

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

static const struct {
	const char *word;
	enum mode mode;
} commands[] = { { "report", MODE_REPORT },
		 { "push", MODE_PUSH },
		 { "check", MODE_CHECK },
		 { "status", MODE_STATUS } };

/* With @takes_files, getopt gives each as the value of this option. */
#define FILE_CODE 1

static void parser_init(struct parser *parser, bool takes_files)
{
	buffer_append_string(&parser->letters, takes_files ? "-:" : "+:");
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

static int option_note(struct options *options, int code, const char *argument,
		       struct settings *settings)
{
	const struct option_entry *entry = entry_find(code == ':' || code == '?' ? optopt : code);

	if (code == FILE_CODE) {
		vector_push(&options->query.main.files, optarg);
		return 0;
	}
	/* What follows an equals sign may be a secret. */
	if (!entry || (text_after(argument, "--") && !is_spelled_out(entry, argument)))
		return options_refuse(options, NULL, "unknown option %.*s; " SEE_HELP,
				      (int)strcspn(argument, "="), argument);
	if (code == ':')
		return options_refuse(options, NULL, "--%s needs a value: --%s %s", entry->name,
				      entry->name, entry->value);
	if (code == '?')
		return options_refuse(options, NULL, "--%s takes no value; leave it out",
				      entry->name);
	vector_push(settings, (struct setting){ entry, optarg, NULL });
	return 0;
}

static int mode_settle(struct options *options, const struct settings *settings)
{
	static const char *const names[] = { [MODE_SNAPSHOT] = "a snapshot",
					     [MODE_CHECK] = "check",
					     [MODE_STATUS] = "status",
					     [MODE_REPORT] = "report",
					     [MODE_PUSH] = "push" };

	if (!options->mode)
		options->mode = options->command || settings_find(settings, "once") ||
						settings_find(settings, "duration") ||
						settings_find(settings, "output") ?
					MODE_SNAPSHOT :
					MODE_DAEMON;
	vector_foreach(given, settings) {
		const struct option_entry *entry = given->entry;

		if (entry->flags & options->mode)
			continue;
		if (options->mode != MODE_DAEMON)
			return options_refuse(options, NULL,
					      "--%s does not apply to %s; leave it out",
					      entry->name, names[options->mode]);
		return options_refuse(options, NULL, "--%s is for %s", entry->name,
				      entry->flags & MODE_SNAPSHOT ? "a snapshot; add --once" :
				      entry->flags & MODE_REPORT   ? "report; put report first" :
								     "check; put check first");
	}
	if (options->mode != MODE_SNAPSHOT && options->command)
		return options_refuse(options, NULL, "%s runs no command; %s", names[options->mode],
				      options->mode == MODE_CHECK ? "give it --pid PID" :
								    "leave it out");
	return 0;
}

int command_line_read(struct options *options, int count, char **arguments, struct settings *ret)
{
	_cleanup_(parser_deinit) struct parser parser = {};
	int status = 0, at = 1;

	for (size_t i = 0; count > 1 && i < ARRAY_SIZE(commands); i++)
		if (text_equal(arguments[1], commands[i].word))
			options->mode = commands[i].mode;
	if (options->mode) {
		count--;
		arguments++;
	}
	parser_init(&parser, options->mode & (MODE_REPORT | MODE_PUSH));
	optind = opterr = 0;
	for (int code;
	     !status && (code = getopt_long(count, arguments, buffer_string(&parser.letters),
					    parser.long_options.items, NULL)) != -1;
	     at = optind)
		status = option_note(options, code, arguments[at], ret);
	options->help = settings_find(ret, "help");
	options->version = settings_find(ret, "version");
	if (status || options->help || options->version)
		return status;
	if (options->mode & (MODE_REPORT | MODE_PUSH)) {
		while (++at < count)
			vector_push(&options->query.main.files, arguments[at]);
		return mode_settle(options, ret);
	}
	if (at < count && !text_equal(arguments[at], "--"))
		return options_refuse(
			options, NULL,
			"unexpected argument '%.100s'; put -- before a command, or " SEE_HELP,
			arguments[at]);
	if (at == count - 1)
		return options_refuse(options, NULL,
				      "no command after --; give one, or leave -- out");
	options->command = at < count ? arguments + at + 1 : NULL;
	return mode_settle(options, ret);
}

void command_line_write_help(FILE *out)
{
	fputs("Usage: lsprofd [OPTIONS]                      profile this host until stopped; push if --url is set\n"
	      "       lsprofd --once [OPTIONS] [-- CMD ...]  take a snapshot of the host, or of CMD\n"
	      "       lsprofd report [OPTIONS] [FILE ...]    show or convert saved profiles, or the history\n"
	      "       lsprofd push [OPTIONS] [FILE ...]      send the history, or saved profiles, to the backend again\n"
	      "       lsprofd check [--pid PID] [--json]     can this host be profiled, and the backend reached\n"
	      "       lsprofd status [--json]                what the running daemon collects, loses and costs\n",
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
	fputs("\nExit status: 0 done, 1 failed, 2 wrong usage or configuration, 78 this host cannot be profiled.\n"
	      "With CMD it is CMD's own; 125 if lsprofd failed; 126 or 127 if CMD cannot start.\n",
	      out);
}

#include "daemon/commands/help.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "daemon/config/option_table.h"

#define WIDTH 100
#define OPTION_INDENT 34

/* Wraps @text, which starts at column @indent, and drops its backquotes. */
static void paragraph_write(const char *text, int indent, FILE *out)
{
	int column = indent;

	for (; *text; text++) {
		if (*text == '`')
			continue;
		if (*text == ' ' && column + 1 + strcspn(text + 1, " ") > WIDTH) {
			fprintf(out, "\n%*s", indent, "");
			column = indent;
		} else {
			fputc(*text, out);
			column++;
		}
	}
	fputc('\n', out);
}

static void option_write(const struct option_entry *entry, FILE *out)
{
	_cleanup_(freep) char *name = xasprintf("--%s %s", entry->name, entry->value ?: "");
	_cleanup_(vector_freep) struct buffer text = {};

	buffer_append_string(&text, entry->help);
	if (entry->flags & REPEATABLE)
		buffer_append_string(&text, "; repeatable");
	if (option_default(entry))
		buffer_printf(&text, " (%s)", option_default(entry));
	if (entry->letter)
		fprintf(out, "  -%c, ", entry->letter);
	else
		fputs("      ", out);
	fprintf(out, "%-*s ", OPTION_INDENT - 7, name);
	paragraph_write(buffer_string(&text), OPTION_INDENT, out);
}

static bool option_is_listed(const struct option_entry *entry, const struct command_entry *command)
{
	if (!command)
		return true;
	/* One sentence of check's help stands for all the daemon's settings. */
	if (command->mode == MODE_CHECK && !(entry->flags & NOT_IN_FILES))
		return false;
	return entry->flags & command->mode;
}

/* Only long lists get headings. */
static void options_write(const struct command_entry *command, FILE *out)
{
	bool has_groups =
		!command || !command->is_subcommand || command->mode & (MODE_TOP | MODE_DUMP);
	const char *heading = "Options";

	for (const struct option_entry *entry = option_table; entry->name; entry++) {
		if (has_groups && entry->group)
			heading = entry->group;
		if (!option_is_listed(entry, command))
			continue;
		if (heading)
			fprintf(out, "\n%s:\n", TAKE_PTR(heading));
		option_write(entry, out);
	}
	fputs("\nDefaults are in parentheses. `man lsprofd` has the details.\n", out);
}

static void example_write(const struct example *example, FILE *out)
{
	fprintf(out, "  # %s\n  %s\n", example->purpose, example->line);
}

static void program_help_write(FILE *out)
{
	const struct command_entry *command;

	for (command = command_table; command->name; command++)
		fprintf(out, "%-6s lsprofd %-30s %s\n", command == command_table ? "Usage:" : "",
			command->usage, command->summary);
	fputs("\nEach command has a shorter help, such as `lsprofd report --help`.\n\nExamples:\n",
	      out);
	for (command = command_table; command->name; command++)
		example_write(&command->examples[0], out);
	options_write(NULL, out);
	fputs("\nExit status:\n", out);
	for (const struct exit_entry *entry = exit_table; entry->meaning; entry++)
		fprintf(out, "  %3d  %s\n", entry->status, entry->meaning);
	paragraph_write(EXIT_STATUS_WITH_COMMAND, 0, out);
}

void help_write(const struct command_entry *command, FILE *out)
{
	if (!command) {
		program_help_write(out);
		return;
	}
	fprintf(out, "Usage: lsprofd %s\n\n", command->usage);
	paragraph_write(command->details, 0, out);
	fputs("\nExamples:\n", out);
	for (const struct example *example = command->examples; example->line; example++)
		example_write(example, out);
	options_write(command, out);
}

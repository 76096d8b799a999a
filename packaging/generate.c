/*
 * Fills a template from the tables of commands and options, to make the manual page, a completion
 * script or docs/reference.md. A line that ends in a marker, such as @OPTIONS@, is replaced.
 * It runs on the build machine, also in a cross build, so it uses nothing but libc.
 *
 * Usage: generate roff|markdown|bash|zsh|fish <TEMPLATE
 */
#include <ctype.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

#define PARSE(parser) .parse = NULL
#define PARSE_INTO(parser, field) .parse = NULL
#include "daemon/config/option_list.h"

/* How each shell's template asks for a kind of value. */
static const struct {
	const char *bash, *zsh, *fish;
} completions[] = {
	[COMPLETE_NOTHING] = { .bash = "text", .zsh = " ", .fish = "-x" },
	[COMPLETE_FILE] = { .bash = "file", .zsh = "_files", .fish = "-r -F" },
	[COMPLETE_DIR] = { .bash = "dir",
			   .zsh = "_files -/",
			   .fish = "-x -a '(__fish_complete_directories)'" },
	[COMPLETE_PID] = { .bash = "pid",
			   .zsh = "_sequence _pids",
			   .fish = "-x -a '(__fish_complete_pids)'" },
	[COMPLETE_USER] = { .bash = "user",
			    .zsh = "_users",
			    .fish = "-x -a '(__fish_complete_users)'" },
	[COMPLETE_UNIT] = { .bash = "unit",
			    .zsh = "_lsprofd_units",
			    .fish = "-x -a '(__lsprofd_units)'" },
};

/* For the inside of single quotes, in any of the shells. Each of @special gets a backslash. */
static void quoted_write(const char *text, const char *special)
{
	for (; *text; text++) {
		if (*text == '\'')
			printf("'\"'\"'");
		else
			printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
	}
}

static void bash_command(const struct command_entry *command)
{
	if (command->is_subcommand)
		printf("\t\t%s\n", command->name);
}

static void bash_kind_write(const struct option_entry *option)
{
	if (option->choices)
		printf("'choice %s'\n", option->choices);
	else
		puts(option->value ? completions[option->completion].bash : "switch");
}

static void bash_option(const struct option_entry *option)
{
	printf("\t\t[--%s]=", option->name);
	bash_kind_write(option);
	if (option->letter) {
		printf("\t\t[-%c]=", option->letter);
		bash_kind_write(option);
	}
}

static void zsh_command(const struct command_entry *command)
{
	if (!command->is_subcommand)
		return;
	printf("\t'%s:", command->name);
	quoted_write(command->summary, "");
	puts("'");
}

/* The part of a specification for _arguments that follows the option's name. */
static void zsh_spec_finish(const struct option_entry *option)
{
	putchar('[');
	quoted_write(option->help, "[]");
	putchar(']');
	if (option->value) {
		putchar(':');
		quoted_write(option->value, ":");
		if (option->choices)
			printf(":(%s)", option->choices);
		else
			printf(":%s", completions[option->completion].zsh);
	}
	puts("'");
}

static void zsh_option(const struct option_entry *option)
{
	printf("\t'*--%s%s", option->name, option->value ? "=" : "");
	zsh_spec_finish(option);
	if (option->letter) {
		printf("\t'*-%c%s", option->letter, option->value ? "+" : "");
		zsh_spec_finish(option);
	}
}

static void fish_command(const struct command_entry *command)
{
	if (!command->is_subcommand)
		return;
	printf("__lsprofd_command -a %s -d '", command->name);
	quoted_write(command->summary, "\\");
	puts("'");
}

static void fish_option(const struct option_entry *option)
{
	printf("__lsprofd_option -l %s", option->name);
	if (option->letter)
		printf(" -s %c", option->letter);
	if (option->choices)
		printf(" -x -a '%s'", option->choices);
	else if (option->value)
		printf(" %s", completions[option->completion].fish);
	printf(" -d '");
	quoted_write(option->help, "\\");
	puts("'");
}

/* Writes `code` in bold. */
static void roff_write(const char *text)
{
	bool is_code = false;

	for (; *text; text++) {
		if (*text == '`') {
			is_code = !is_code;
			printf("\\f%c", is_code ? 'B' : 'R');
		} else if (*text == '~') {
			printf("\\(ti");
		} else {
			printf("%s%c", strchr("-\\", *text) ? "\\" : "", *text);
		}
	}
}

static void roff_sentences(const char *text)
{
	printf("\\&");
	roff_write(text);
	putchar('\n');
}

static void roff_phrase(const char *phrase)
{
	printf("\\&%c", toupper((unsigned char)*phrase));
	roff_write(phrase + 1);
	puts(".");
}

static void roff_command(const struct command_entry *command)
{
	printf(".TP\n\\fBlsprofd\\fR ");
	roff_write(command->usage);
	putchar('\n');
	roff_sentences(command->details);
}

static void roff_option(const struct option_entry *option)
{
	if (option->group)
		printf(".SS %s\n", option->group);
	if (option->group_details)
		roff_sentences(option->group_details);
	puts(".TP");
	if (option->letter)
		printf("\\fB\\-%c\\fR, ", option->letter);
	printf("\\fB\\-\\-");
	roff_write(option->name);
	printf("\\fR%s\\fI%s\\fR\n", option->value ? " " : "", option->value ?: "");
	roff_phrase(option->help);
	if (option->flags & REPEATABLE)
		puts("Repeatable.");
	if (option->details)
		roff_sentences(option->details);
	if (option_default(option)) {
		printf("Default: ");
		roff_write(option_default(option));
		puts(".");
	}
}

static void roff_example(const struct example *example)
{
	puts(".PP");
	roff_phrase(example->purpose);
	puts(".RS\n.EX");
	roff_sentences(example->line);
	puts(".EE\n.RE");
}

static void roff_exit_statuses(void)
{
	for (const struct exit_entry *entry = exit_table; entry->meaning; entry++) {
		printf(".TP\n.B %d\n", entry->status);
		roff_phrase(entry->meaning);
	}
	puts(".PP");
	roff_sentences(EXIT_STATUS_WITH_COMMAND);
}

/* For plain text in a cell of a table. */
static void markdown_write(const char *text)
{
	for (; *text; text++)
		printf("%s%c", strchr("*|~<\\", *text) ? "\\" : "", *text);
}

static void markdown_link(const char *target)
{
	if (target)
		printf(" See [%.*s](%s).", (int)strcspn(target, "#"), target, target);
}

static void markdown_command(const struct command_entry *command)
{
	printf("| %s | `lsprofd %s` | %s", command->name, command->usage, command->details);
	markdown_link(command->see);
	puts(" |");
}

static void markdown_commands_of(const struct option_entry *option)
{
	const char *separator = "";

	for (const struct command_entry *command = command_table; command->name; command++) {
		if (option->flags & command->mode) {
			printf("%s%s", separator, command->name);
			separator = ", ";
		}
	}
}

static void markdown_option(const struct option_entry *option)
{
	if (option->group) {
		printf("\n### %s\n\n", option->group);
		if (option->group_details)
			printf("%s\n\n", option->group_details);
		puts("| Option | Meaning | Default | Commands | Key |\n|---|---|---|---|---|");
	}
	printf("| ");
	if (option->letter)
		printf("`-%c`, ", option->letter);
	printf("`--%s%s%s` | %c", option->name, option->value ? " " : "", option->value ?: "",
	       toupper((unsigned char)*option->help));
	markdown_write(option->help + 1);
	printf(".%s", option->flags & REPEATABLE ? " Repeatable." : "");
	if (option->details)
		printf(" %s", option->details);
	markdown_link(option->see);
	printf(" | ");
	markdown_write(option_default(option) ?: "");
	printf(" | ");
	markdown_commands_of(option);
	if (option->flags & NOT_IN_FILES)
		puts(" | |");
	else
		printf(" | `%s` |\n", option->name);
}

static void markdown_example(const struct example *example)
{
	printf("# %s\n%s\n", example->purpose, example->line);
}

static void markdown_exit_statuses(void)
{
	puts("| Status | Meaning |\n|---|---|");
	for (const struct exit_entry *entry = exit_table; entry->meaning; entry++)
		printf("| %d | %s |\n", entry->status, entry->meaning);
	puts("\n" EXIT_STATUS_WITH_COMMAND);
}

static const struct language {
	const char *name;
	void (*command)(const struct command_entry *command);
	void (*option)(const struct option_entry *option);
	void (*example)(const struct example *example); /* or NULL */
	void (*exit_statuses)(void);			/* or NULL */
} languages[] = {
	{ .name = "bash", .command = bash_command, .option = bash_option },
	{ .name = "zsh", .command = zsh_command, .option = zsh_option },
	{ .name = "fish", .command = fish_command, .option = fish_option },
	{ .name = "roff",
	  .command = roff_command,
	  .option = roff_option,
	  .example = roff_example,
	  .exit_statuses = roff_exit_statuses },
	{ .name = "markdown",
	  .command = markdown_command,
	  .option = markdown_option,
	  .example = markdown_example,
	  .exit_statuses = markdown_exit_statuses },
};

static void line_expand(const struct language *language, const char *line)
{
	const struct command_entry *command = command_table;

	if (strstr(line, "@COMMANDS@\n")) {
		for (; command->name; command++)
			language->command(command);
	} else if (strstr(line, "@OPTIONS@\n")) {
		for (const struct option_entry *option = option_table; option->name; option++)
			language->option(option);
	} else if (language->example && strstr(line, "@EXAMPLES@\n")) {
		for (; command->name; command++)
			for (const struct example *example = command->examples; example->line;
			     example++)
				language->example(example);
	} else if (language->exit_statuses && strstr(line, "@EXIT_STATUSES@\n")) {
		language->exit_statuses();
	} else {
		fputs(line, stdout);
	}
}

int main(int count, char **arguments)
{
	const struct language *language = NULL;
	char *line = NULL;
	size_t size = 0;

	for (size_t i = 0; count == 2 && i < ARRAY_SIZE(languages); i++)
		if (strcmp(arguments[1], languages[i].name) == 0)
			language = &languages[i];
	if (!language)
		errx(2, "usage: generate roff|markdown|bash|zsh|fish <TEMPLATE");
	while (getline(&line, &size, stdin) >= 0)
		line_expand(language, line);
	free(line);
	if (ferror(stdin) || fflush(stdout) || ferror(stdout))
		err(1, "cannot copy the template");
	return 0;
}

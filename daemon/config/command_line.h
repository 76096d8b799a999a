/* The command line, which the table of options gives its parser and its help. */
#pragma once

#include "daemon/config/option_table.h"

/* Lists the options, and sets the mode and the command. Returns 0 or options_refuse(). */
int command_line_read(struct options *options, int count, char **arguments, struct settings *ret);

void command_line_write_help(FILE *out);

/* Parses the command line by the tables of commands and options. */
#pragma once

#include "daemon/config/option_table.h"
#include "daemon/config/options.h"

/* Lists the options, and sets the mode and the command. Returns 0 or options_refuse(). */
int command_line_read(struct options *options, int count, char **arguments, struct settings *ret);

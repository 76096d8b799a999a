/* Writes --help from the tables of commands and options. */
#pragma once

#include <stdio.h>

#include "daemon/config/command_table.h"

/* The help of one command, or with NULL of the whole program. */
void help_write(const struct command_entry *command, FILE *out);

/* The configuration files. */
#pragma once

#include "daemon/config/option_table.h"
#include "daemon/config/options.h"

#define DEFAULT_CONFIG "/etc/lsprofd/lsprofd.conf"

/*
 * Appends the settings of @path, or with NULL of the default files, and gives @options their rules
 * and texts. It records an error with options_refuse(), and reads on.
 */
void config_read(struct options *options, const char *path, struct settings *settings);

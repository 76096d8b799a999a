/* Makes a script's path a name that stays the same from one run or release to the next. */
#pragma once

#include <stdbool.h>

/* Whether mktemp or its like has made up the name, so that each run would be a new service. */
bool name_is_made_up(const char *name);

/*
 * Returns the base name, to be freed; or NULL if that is no name. A jar loses its version, and a
 * name such as main.py gets its project's folder. *@needs_directory tells that the path is
 * relative, and does not reach up to that folder.
 */
char *script_name(const char *path, bool *needs_directory);
